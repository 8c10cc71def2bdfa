"""Hindsight experience replay (Andrychowicz et al. 2017): giving a step another goal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Tuple

import torch
from torch import Tensor

from pql_hydra.core.batch import Batch
from pql_hydra.core.spec import EnvSpec

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"  # the terms of an observation
#: From goals [B, size] achieved and desired, and whether the real step terminated [B]: the part
#: of the reward that the goal gives, and whether the goal ends the episode.
GoalOutcome = Callable[[Tensor, Tensor, Tensor], Tuple[Tensor, Tensor]]


@dataclass
class Goals:
    spec: EnvSpec
    outcome: GoalOutcome
    on_host: bool  # whether `outcome` is Python code, which can be neither compiled nor captured

    def __post_init__(self) -> None:
        slots = self.spec.layout.slots()
        newest = {slot.term.name: slot.columns for slot in slots if slot.age == 0}
        self._achieved, self._desired = newest[ACHIEVED], newest[DESIRED]
        self._every_desired = [slot.columns for slot in slots if slot.term.name == DESIRED]

    def achieved(self, obs: Tensor) -> Tensor:
        return obs[:, self._achieved]

    def desired(self, obs: Tensor) -> Tensor:
        return obs[:, self._desired]

    def aimed_at(self, obs: Tensor, goal: Tensor) -> Tensor:
        """`obs` with `goal` as its desired one, in each step of a history."""
        parts, start = [], 0
        for columns in self._every_desired:
            parts += [obs[:, start : columns.start], goal]
            start = columns.stop
        return torch.cat([*parts, obs[:, start:]], 1)

    def rescored(self, step: Batch, goal: Tensor) -> Batch:
        """One step's reward and discount under `goal`. What did not come from the real goal, such
        as a cost of effort or a fall, stays."""
        achieved, terminated = self.achieved(step.next_obs), step.discount == 0
        real_reward, really_ends = self.outcome(achieved, self.desired(step.obs), terminated)
        reward, ends = self.outcome(achieved, goal, terminated)
        goes_on = ~(ends | (terminated & ~really_ends))
        reward = step.reward - real_reward + reward
        return Batch(step.obs, step.action, reward, goes_on.float(), step.next_obs)
