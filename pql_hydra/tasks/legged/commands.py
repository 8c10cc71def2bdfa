"""The velocity that a robot is told to follow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Mapping, Sequence, Tuple

import torch
from pydantic import BeforeValidator, Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks.legged.difficulty import eased
from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.legged.task import LeggedTask

FASTEST = 100.0


def _check_entry(entry: Any) -> Any:
    is_pair = isinstance(entry, (list, tuple))
    ends = list(entry) if is_pair else [0, entry]
    numbers = all(type(end) in (int, float) and abs(end) <= FASTEST for end in ends)
    if is_pair and numbers and len(ends) == 2 and ends[0] > ends[1]:
        raise ValueError("the lower end must come first")
    if not (numbers and len(ends) == 2 and ends[0] <= ends[1]):
        raise ValueError(
            f"must be a number from 0 to {FASTEST:g}, or a [low,high] pair within ±{FASTEST:g}"
        )
    return tuple(map(float, entry)) if is_pair else float(entry)


Entry = Annotated[Any, BeforeValidator(_check_entry)]
Share = Annotated[float, Field(ge=0, le=1, description="a share, not a percentage")]
Flag = Annotated[bool, Field()]
Gain = Annotated[float, Field(gt=0, le=100, description="in rad/s for each radian")]


def ranges_of(largest: Sequence[Any]) -> list[tuple[float, float]]:
    """An entry is the pair, or its magnitude."""
    return [tuple(x) if isinstance(x, (list, tuple)) else (-abs(x), abs(x)) for x in largest]


class VelocityCommand(TermState):
    """Draws a command for the environments in `mask`. With `heading`, it draws a direction to
    face, and the commanded yaw rate is `heading_gain` times the angle to that, within its range."""

    name, state_names = "commands", ("command", "target_heading", "has_heading")

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self.ranges = ranges_of(settings.get("largest", (0.0, 0.0, 0.0)))
        self.heading_gain = settings["heading_gain"] if settings.get("heading") else None
        #: Forward and left in m/s, and the yaw rate in rad/s.
        self.command = torch.zeros(task.num_envs, 3, device=task.device)
        self.target_heading = torch.zeros(task.num_envs, device=task.device)
        self.has_heading = torch.zeros_like(self.target_heading, dtype=torch.bool)

    def __call__(
        self,
        task: LeggedTask,
        mask: Tensor,
        largest: Tuple[Entry, Entry, Entry] = (1.0, 0.5, 1.0),
        standing_share: Share = 0.1,
        heading: Flag = False,
        heading_gain: Gain = 0.5,
    ) -> None:
        drawn = torch.stack([eased(task, task.uniform(*x), *x) for x in ranges_of(largest)], 1)
        moves = task.uniform(0, 1, 1) >= standing_share
        self.command = torch.where(mask[:, None], drawn * moves, self.command)
        if heading:
            target = task.uniform(-math.pi, math.pi)
            self.target_heading = torch.where(mask, target, self.target_heading)
            self.has_heading = torch.where(mask, moves[:, 0], self.has_heading)
            self.update(task)

    def update(self, task: LeggedTask) -> None:
        if self.heading_gain is None or self.name in task.muted:
            return
        angle = (self.target_heading - task.robot.base.heading + math.pi) % (2 * math.pi) - math.pi
        yaw_rate = (self.heading_gain * angle).clamp(*self.ranges[2])
        yaw_rate = eased(task, yaw_rate, *self.ranges[2]) * self.has_heading
        self.command = torch.cat([self.command[:, :2], yaw_rate[:, None]], 1)
