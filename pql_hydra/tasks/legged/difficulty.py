"""The curriculum that lets commands and pushes grow as the robot learns to stay up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.legged.task import LeggedTask

Start = Annotated[float, Field(gt=0, le=1, description="a share, not a percentage")]
Seconds = Annotated[float, Field(gt=0, le=1000, description="in seconds")]
Transitions = Annotated[float, Field(ge=1, le=1e12, description="in transitions")]


class Difficulty(TermState):
    """One share of their ranges, for all commands and pushes, from `start` to 1. It rises while
    robots stay up for more than `upright` seconds between falls, and sinks while they do not. With
    no falls it would rise by 1 in `span` transitions. Evaluation has the full ranges."""

    name, state_names = "difficulty", ("share",)

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self._start, self._span = settings["start"], settings["span"]
        self._steps_upright = settings["upright"] / task.dt
        self.share = torch.full((), self._start, device=task.device)

    def __call__(
        self,
        task: LeggedTask,
        mask: Tensor,
        start: Start = 0.4,
        upright: Seconds = 5.0,
        span: Transitions = 400_000,
    ) -> Tensor:
        return self.current(task)

    def current(self, task: LeggedTask) -> Tensor:
        return torch.ones_like(self.share) if task.run_info.evaluating else self.share

    def update(self, task: LeggedTask) -> None:
        surplus = 1 - self._steps_upright * task.terminated.float().mean()
        transitions = task.num_envs + task.run_info.other_envs
        self.share = (self.share + surplus * transitions / self._span).clamp(self._start, 1)


def eased(task: LeggedTask, values: Tensor, low: float, high: float) -> Tensor:
    """`values` from that range, shrunk towards its point that is nearest to zero."""
    difficulty = task.states.get(Difficulty.name)
    if not isinstance(difficulty, Difficulty):  # a user's own term may have that name
        return values
    easiest = torch.full_like(values, min(max(low, 0.0), high))
    return easiest.lerp(values, difficulty.current(task))
