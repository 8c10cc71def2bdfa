"""Rewards, terminations and metrics of legged tasks. Lengths are divided by the robot's standing
height, torques by its weight times that height, and most sums over joints or feet are means, so
that one set of weights suits robots of any size and with any number of legs."""

from __future__ import annotations

import math

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.task import LeggedTask

Width = Annotated[float, Field(gt=0, le=100)]
Factor = Annotated[float, Field(ge=0, le=1000)]
Margin = Annotated[float, Field(ge=0, le=1, description="in radians")]
Tilt = Annotated[float, Field(gt=0, le=3.1416, description="in radians")]
Heights = Annotated[float, Field(gt=0, le=2, description="times the standing height")]


def tracking_error(task: CommandedTask) -> Tensor:
    """m/s between the commanded and the actual planar velocity."""
    return (task.command[:, :2] - task.velocity[:, :2]).norm(dim=1)


def turning_error(task: CommandedTask) -> Tensor:
    return (task.command[:, 2] - task.spin[:, 2]).abs()


def rocking_speed(task: LeggedTask) -> Tensor:
    """The size of the base's roll and pitch rate, in rad/s."""
    return task.spin[:, :2].norm(dim=1)


def limp(task: LeggedTask) -> Tensor:
    """The share of the left feet that are on the ground, less that of the right feet."""
    return (task.foot_contacts * task.robot.feet.sides).sum(1)


def track_velocity(task: CommandedTask, width: Width = 0.5) -> Tensor:
    return (-(tracking_error(task) / width).square()).exp()


def track_turning(task: CommandedTask, width: Width = 0.5) -> Tensor:
    return (-(turning_error(task) / width).square()).exp()


def alive(task: LeggedTask) -> Tensor:
    return torch.ones_like(task.robot.servos.delay)


def bouncing(task: LeggedTask) -> Tensor:
    return task.velocity[:, 2].square()


def rocking(task: LeggedTask) -> Tensor:
    return task.spin[:, :2].square().sum(1)


def tilt(task: LeggedTask) -> Tensor:
    return task.gravity[:, :2].square().sum(1)


def crouch(task: LeggedTask) -> Tensor:
    return (task.clearance / task.height).square()


def posture(task: CommandedTask, standing: Factor = 4.0) -> Tensor:
    """The distance from the default pose. It counts `standing` times while no steps are needed."""
    distance = task.robot.servos.deviations.square().mean(1)
    return torch.where(task.stepping, distance, standing * distance)


def joint_limits(task: LeggedTask, margin: Margin = 0.05) -> Tensor:
    """Radians within `margin` of a limit, beyond where the default pose is."""
    servos = task.robot.servos
    low = torch.minimum(servos.low + margin, task.default_pose)
    high = torch.maximum(servos.high - margin, task.default_pose)
    return (task.joint_angles - task.joint_angles.clamp(low, high)).abs().sum(1)


def action_rate(task: LeggedTask) -> Tensor:
    return (task.action - task.last_action).square().mean(1)


def torque(task: LeggedTask) -> Tensor:
    return (task.torques / task.weight_moment).square().mean(1)


def squared_torques(task: LeggedTask) -> Tensor:
    """In N²m², summed."""
    return task.torques.square().sum(1)


def foot_slip(task: LeggedTask) -> Tensor:
    """The speed of feet that are on the ground. For wheels, only the part along their axles."""
    if task.robot.servos.has_wheels:
        to_base = rotations.inverse(task.orientation)[:, None]
        speeds = rotations.rotated(to_base, task.foot_velocities)[..., 1].abs()
    else:
        speeds = task.foot_velocities[..., :2].norm(dim=2)
    return (speeds * task.foot_contacts).mean(1)


def foot_lift(task: CommandedTask, clearance: Heights = 0.22) -> Tensor:
    """How far the feet are from the gait's arcs, which peak at `clearance`."""
    error = task.foot_heights / (clearance * task.height) - task.swing
    return error.abs().clamp(max=2).mean(1)


def stride(task: CommandedTask) -> Tensor:
    """The share of feet that are on the ground or off it, as the gait wants."""
    return (task.foot_contacts == (task.swing < 0.2)).float().mean(1)


def collision(task: LeggedTask) -> Tensor:
    return task.other_contacts


def fell(task: LeggedTask, angle: Tilt = 1.0, sunk: Heights = 0.55) -> Tensor:
    """Tilted by `angle` radians, or lower than when standing by `sunk` of its height."""
    return (-task.gravity[:, 2] < math.cos(angle)) | (task.clearance < -sunk * task.height)
