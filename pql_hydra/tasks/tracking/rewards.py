"""Rewards, terminations and metrics of Track. Each reward is exp(-mean squared error / width²).
Lengths are in standing heights, so that one width suits robots of any size."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from torch import Tensor

from pql_hydra.tasks.legged.rewards import Heights, Tilt, Width

if TYPE_CHECKING:
    from pql_hydra.tasks.tracking.track import Track


def _closeness(errors: Tensor, width: float) -> Tensor:
    """Of [N, parts, 3]."""
    return (-errors.square().sum(2).mean(1) / width**2).exp()


def pose_error(task: Track) -> Tensor:
    """The mean distance in metres between the robot's bodies and the aligned clip's."""
    return task.body_errors.position.norm(dim=2).mean(1)


def drift(task: Track) -> Tensor:
    """Metres over the floor between the robot's base and the clip's."""
    return task.base_offset[:, :2].norm(dim=1)


def success(task: Track) -> Tensor:
    return task.reference.at_end


def base_position(task: Track, width: Width = 0.6) -> Tensor:
    return _closeness(task.base_offset[:, None], width * task.height)


def base_orientation(task: Track, width: Width = 0.4) -> Tensor:
    return _closeness(task.base_rotation[:, None], width)


def body_positions(task: Track, width: Width = 0.12) -> Tensor:
    return _closeness(task.body_errors.position, width * task.height)


def feet_heights(task: Track, width: Width = 0.05) -> Tensor:
    """Among all the bodies a foot counts for little, so without this a robot would shuffle."""
    return _closeness(task.body_errors.position[:, task.foot_bodies, 2:], width * task.height)


def body_orientations(task: Track, width: Width = 0.35) -> Tensor:
    return _closeness(task.body_errors.rotation * task.is_no_wheel, width)


def body_velocities(task: Track, width: Width = 0.7) -> Tensor:
    return _closeness(task.body_errors.velocity, width)


def body_angular_velocities(task: Track, width: Width = 3.0) -> Tensor:
    return _closeness(task.body_errors.angular_velocity * task.is_no_wheel, width)


def strayed(task: Track, height: Heights = 0.35, angle: Tilt = 0.8) -> Tensor:
    """Some body is `height` too high or low, or the base's tilt is `angle` radians off."""
    errors = task.body_errors
    too_far = errors.position[..., 2].abs().amax(1) > height * task.height
    return too_far | (errors.rotation[:, 0].norm(dim=1) > 2 * math.sin(angle / 2))
