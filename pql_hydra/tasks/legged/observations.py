"""Observations of legged tasks, in SI units and the base's frame."""

from __future__ import annotations

import math
from typing import Tuple

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.events import BASE
from pql_hydra.tasks.legged.robot import LeggedTask

Scale = Annotated[float, Field(ge=-1000, le=1000)]
Scales = Tuple[Scale, Scale, Scale]


def velocity(task: LeggedTask, scale: Scale = 1.0) -> Tensor:
    return scale * task.velocity


def spin(task: LeggedTask, scale: Scale = 1.0) -> Tensor:
    return scale * task.spin


def gravity(task: LeggedTask) -> Tensor:
    return task.gravity


def command(task: LeggedTask, scale: Scales = (1.0, 1.0, 1.0)) -> Tensor:
    return torch.stack([factor * task.command[:, i] for i, factor in enumerate(scale)], 1)


def clock(task: LeggedTask) -> Tensor:
    """The gait's phase as a sine and a cosine, which are zero without a command."""
    angle = 2 * math.pi * task.phase
    return torch.stack([angle.sin(), angle.cos()], 1) * task.moving[:, None]


def joint_angles(task: LeggedTask) -> Tensor:
    """From the default pose."""
    return task.joint_angles - task.default_pose


def joint_speeds(task: LeggedTask, scale: Scale = 1.0) -> Tensor:
    return scale * task.joint_speeds


def action(task: LeggedTask) -> Tensor:
    return task.action


def base_state(task: LeggedTask) -> Tensor:
    return torch.cat([task.velocity, task.spin, task.clearance[:, None]], 1)


def feet_state(task: LeggedTask) -> Tensor:
    return torch.cat([task.foot_heights, task.foot_contacts], 1)


def height_scan(task: LeggedTask) -> Tensor:
    """The ground under a grid of 5 by 3 points around the base, from the height under the base."""
    along, across = (torch.linspace(-x, x, n, device=task.device) for x, n in ((1.6, 5), (0.8, 3)))
    grid = task.height * torch.cartesian_prod(along, across, along.new_zeros(1))
    base = task.physics.qpos[:, None, :2]
    points = base + rotations.rotated(task.orientation[:, None], grid)[..., :2]
    return task.ground_height(points) - task.ground_height(base)


def true_parameters(task: LeggedTask) -> Tensor:
    """Friction, mass, the base's centre of mass, mean stiffness and damping, and delay."""
    return torch.cat([task.parameters, task.delay[:, None]], 1)


def read_parameters(task: LeggedTask) -> Tensor:
    """[N, 7], from the physics itself. Not for a step."""
    varied, ground = task.physics.varied, task.physics.model.geom("_ground").id
    columns = [
        varied("geom_friction")[:, ground, :1],
        varied("body_mass").sum(1, keepdim=True),
        varied("body_ipos")[:, BASE],
        -varied("actuator_biasprm")[..., 1:3].mean(1),
    ]
    return torch.cat(columns, 1)
