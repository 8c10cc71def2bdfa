"""What a policy is told of the clip. Targets are those of the step that is about to be taken."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pql_hydra.tasks import rotations
from pql_hydra.tasks.tracking.starts import Seconds

if TYPE_CHECKING:
    from pql_hydra.tasks.tracking.track import Track


def joint_errors(task: Track) -> Tensor:
    """The clip's angles less the robot's, and zero for a wheel."""
    reference = task.reference
    return (reference.angles[reference.ahead(1)] - task.joint_angles) * ~task.is_wheel


def clip_speeds(task: Track) -> Tensor:
    return task.reference.speeds[task.reference.ahead(1)]


def clip_ahead(task: Track, seconds: Seconds = 0.3) -> Tensor:
    """How far the clip's angles will have moved, so that the robot can prepare for a step."""
    reference = task.reference
    later = reference.ahead(1 + round(seconds / task.dt))
    return reference.angles[later] - reference.angles[reference.ahead(1)]


def clip_base(task: Track) -> Tensor:
    """Its height, then its velocity, angular velocity and gravity in its own frame."""
    base, state = task.robot.base, task.reference.bodies[task.reference.ahead(1), 0]
    to_base = rotations.product(base.default_pose[3:], rotations.inverse(state[:, 3:7]))
    vectors = (state[:, 7:10], state[:, 10:], base.down)
    return torch.cat([state[:, 2:3], *(rotations.rotated(to_base, x) for x in vectors)], 1)


def orientation_error(task: Track) -> Tensor:
    """From the base to the clip's, in the base's frame. It includes the heading."""
    return rotations.rotated(rotations.inverse(task.orientation), task.base_rotation)


def position_error(task: Track) -> Tensor:
    """The same for the position, which takes odometry."""
    return rotations.rotated(rotations.inverse(task.orientation), task.base_offset)


def body_distances(task: Track) -> Tensor:
    return task.body_errors.position.norm(dim=2)
