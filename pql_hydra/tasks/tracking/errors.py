"""How far the robot's bodies are from the clip's.

Errors are the clip's values less the robot's. *Aligned* means that the clip has first been moved
and turned on the floor, so that its base has the planar position and the heading of the robot's.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pql_hydra.tasks import rotations


class BodyErrors(NamedTuple):
    """[N, bodies, 3] each, in the world's frame, and aligned. Body 0 is the base."""

    position: Tensor
    rotation: Tensor
    velocity: Tensor
    angular_velocity: Tensor


def rotation_vector(quaternion: Tensor) -> Tensor:
    """The axis, times 2 sin(angle / 2). That is the angle when it is small, and has no pole."""
    return 2 * torch.where(quaternion[..., :1] < 0, -quaternion[..., 1:], quaternion[..., 1:])


def heading_between(clip: Tensor, robot: Tensor) -> Tensor:
    """The rotation about z that takes the orientations `clip` nearest to `robot`. Unlike a
    difference of headings, it holds for a robot that is lying down."""
    w, _, _, z = rotations.product(robot, rotations.inverse(clip)).unbind(-1)
    return rotations.about(2, 2 * torch.atan2(z, w))


def body_errors(clip: Tensor, robot: Tensor) -> BodyErrors:
    """Both are [N, bodies, 13], as `Bodies.state`."""
    turn = heading_between(clip[:, :1, 3:7], robot[:, :1, 3:7])

    def from_under_base(state: Tensor) -> Tensor:
        return torch.cat([state[..., :2] - state[:, :1, :2], state[..., 2:3]], -1)

    orientation = rotations.product(turn, clip[..., 3:7])
    return BodyErrors(
        rotations.rotated(turn, from_under_base(clip)) - from_under_base(robot),
        rotation_vector(rotations.product(orientation, rotations.inverse(robot[..., 3:7]))),
        rotations.rotated(turn, clip[..., 7:10]) - robot[..., 7:10],
        rotations.rotated(turn, clip[..., 10:]) - robot[..., 10:],
    )


def standing_error(clip: Tensor, model: Any) -> float:
    """The mean `pose_error` over `clip` [T, bodies, 13] of a robot in its default pose."""
    from pql_hydra.robot_models.survey import ROOT, posed

    data, standing = posed(model, model.key_qpos[0]), torch.zeros_like(clip[:1])
    standing[0, :, :3] = clip.new_tensor(data.xpos[ROOT:])
    standing[0, :, 3:7] = clip.new_tensor(data.xquat[ROOT:])
    return float(body_errors(clip, standing).position.norm(dim=2).mean())
