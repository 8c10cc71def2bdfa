"""A legged robot that is told a velocity: its command, its gait and its terrain."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.commands import VelocityCommand
from pql_hydra.tasks.legged.gait import LEAST_COMMAND, GaitClock
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.legged.terrain_level import TerrainLevel
from pql_hydra.tasks.robot.task import attribute_of


class CommandedTask(LeggedTask):
    shared_states = (*LeggedTask.shared_states, VelocityCommand, GaitClock, TerrainLevel)

    command = attribute_of(lambda task: task.states[VelocityCommand.name], "command")
    phase = attribute_of(lambda task: task.states[GaitClock.name], "phase")
    gait_period = attribute_of(lambda task: task.states[GaitClock.name], "period")
    level = attribute_of(lambda task: task.states[TerrainLevel.name], "level")

    @property
    def moving(self) -> Tensor:
        """[N] bool: there is a command to follow."""
        return self.command.norm(dim=1) > LEAST_COMMAND

    @property
    def stepping(self) -> Tensor:
        """[N] bool: the command needs steps. On wheels, only going sideways does."""
        return self.states[GaitClock.name].stepping(self.command)

    @property
    def swing(self) -> Tensor:
        """[N, feet]: how far up the gait wants each foot, from 0 to 1."""
        return self.states[GaitClock.name].swing(self.command)

    def check_new(self) -> None:
        super().check_new()
        rewards = self._rewards.values()
        # With a weight below zero, each of the shipped rewards is a penalty.
        modules = [getattr(x.function, "__module__", "") for x in rewards]
        shipped = all(module.startswith("pql_hydra.") for module in modules)
        penalty = -torch.ones(1, self.num_envs, device=self.device)
        floor_is_zero = not self.total_reward(penalty).any()
        if rewards and shipped and floor_is_zero and all(x.weight <= 0 for x in rewards):
            raise InputError(
                "task.kwargs.terms leaves only penalties. The reward is never below zero, so it "
                "would always be zero. Keep one with a positive weight, such as track_velocity."
            )

    def act(self, action: Tensor) -> None:
        super().act(action)
        if self.ground is not None:
            self.states[TerrainLevel.name].wrap(self.ground, self.physics.qpos[:, :2])

    def placed(self, qpos: Tensor) -> Tensor:
        if self.ground is not None:
            self.states[TerrainLevel.name].place(self, self.ground, qpos)
        return qpos

    def total_reward(self, terms: Tensor) -> Tensor:
        """Never below zero, or falling would pay."""
        return terms.sum(0).clamp(min=0)

    def deployment_facts(self) -> dict[str, Any]:
        gait = self.states[GaitClock.name]
        return {
            **super().deployment_facts(),
            "gait_period": gait.period,
            "gait_commands": gait.needs_steps.tolist(),
        }

    def video_arrows(self) -> list[Any]:
        """The command in green, and the velocity in blue."""
        base = self.robot.base
        start = base.position[0] - 0.9 * self.height * base.down
        planar = torch.stack([self.command[0], self.velocity[0]]) * (1 + base.down)
        ends = start + 4 * self.height * rotations.rotated(self.orientation[0], planar)
        return [(start, ends[0], (0.1, 0.8, 0.2, 1)), (start, ends[1], (0.1, 0.4, 0.9, 1))]
