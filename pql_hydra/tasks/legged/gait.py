"""When each foot should be in the air, and how long it has been."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.legged.task import LeggedTask

PERIOD, BIPED_PERIOD = 2.6, 2.1  # in units of √(height / g)
LEAST_COMMAND = 0.1  # the norm below which there is none


class FeetTimers(TermState):
    """Seconds that each foot has been in the air, or on the ground."""

    name, state_names = "feet", ("air_time", "contact_time")

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self.air_time = torch.zeros(task.num_envs, task.num_feet, device=task.device)
        self.contact_time = torch.zeros_like(self.air_time)

    def update(self, task: LeggedTask) -> None:
        down = task.foot_contacts
        self.air_time = (self.air_time + task.dt) * ~down
        self.contact_time = (self.contact_time + task.dt) * down

    def clear(self, task: LeggedTask, mask: Tensor) -> None:
        self.air_time = self.air_time.masked_fill(mask[:, None], 0.0)
        self.contact_time = self.contact_time.masked_fill(mask[:, None], 0.0)


class GaitClock(TermState):
    """Every foot takes one step in a `period`, while there is a command that needs steps."""

    name, state_names = "gait", ("phase",)

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self.period = (BIPED_PERIOD if task.is_biped else PERIOD) * math.sqrt(task.height / 9.81)
        self.phase = torch.zeros(task.num_envs, device=task.device)  # from 0 to 1
        self.foot_phases = task.tensor(_alternating(task.robot.feet.stance, task.height))
        #: 1 for each entry of a command that needs steps. Wheels roll and turn without any.
        self.needs_steps = task.tensor([0, 1, 0] if task.robot.servos.has_wheels else [1, 1, 1])

    def update(self, task: LeggedTask) -> None:
        self.phase = (self.phase + task.dt / self.period) % 1

    def clear(self, task: LeggedTask, mask: Tensor) -> None:
        self.phase = self.phase.masked_fill(mask, 0.0)

    def stepping(self, command: Tensor) -> Tensor:
        """[N] bool."""
        return (command * self.needs_steps).norm(dim=1) > LEAST_COMMAND

    def swing(self, command: Tensor) -> Tensor:
        """[N, feet]: how far up each foot should be, from 0 to 1."""
        wave = (2 * math.pi * (self.phase[:, None] + self.foot_phases)).sin()
        return wave.clamp(min=0) * self.stepping(command)[:, None]


def _alternating(feet: np.ndarray, height: float) -> np.ndarray:
    """Each foot's phase, half a cycle from the one across and the one behind: a walk on two legs,
    a trot on four and a tripod on six. A heel and a toe are near enough to count as one."""
    phases, left = np.zeros(len(feet)), feet[:, 1] > feet[:, 1].mean()
    for side in (False, True):
        order = [foot for foot in np.argsort(-feet[:, 0]) if left[foot] == side]
        gaps = -np.diff(feet[order, 0], prepend=feet[order[:1], 0])
        phases[order] = (side + np.cumsum(gaps > 0.35 * height)) % 2 / 2
    return phases
