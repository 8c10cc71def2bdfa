"""Observations of legged tasks, in SI units and the base's frame."""

from __future__ import annotations

import math
from typing import Any, Mapping

import torch
from torch import Tensor

from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.commands import Flag
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.state import TermState


def velocity(task: LeggedTask) -> Tensor:
    return task.velocity


def spin(task: LeggedTask) -> Tensor:
    return task.spin


def gravity(task: LeggedTask) -> Tensor:
    return task.gravity


def command(task: CommandedTask) -> Tensor:
    return task.command


def clock(task: CommandedTask, stops: Flag = True) -> Tensor:
    """The gait's phase as a sine and a cosine. If it `stops`, they are zero while the command needs
    no steps."""
    angle = 2 * math.pi * task.phase
    wave = torch.stack([angle.sin(), angle.cos()], 1)
    return wave * task.stepping[:, None] if stops else wave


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


class TrueParameters(TermState):
    """Friction, mass, the trunk's centre of mass, mean stiffness and damping, and delay."""

    name, state_names = "true_parameters", ("parameters",)

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self.start(task)

    def __call__(self, task: LeggedTask) -> Tensor:
        return torch.cat([self.parameters, task.robot.servos.delay[:, None]], 1)

    def start(self, task: LeggedTask) -> None:
        varied, ground = task.physics.varied, task.physics.model.geom("_ground").id
        columns = [
            varied("geom_friction")[:, ground, :1],
            varied("body_mass").sum(1, keepdim=True),
            varied("body_ipos")[:, task.robot.carrier],
            -varied("actuator_biasprm")[..., 1:3].mean(1),
        ]
        self.parameters = torch.cat(columns, 1)
