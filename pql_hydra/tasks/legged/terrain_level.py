"""Which tile of the terrain each environment is on, and the curriculum that moves it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Mapping

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.errors import InputError
from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.commands import Share
from pql_hydra.tasks.legged.terrain import LEVELS, Ground
from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.legged.commanded import CommandedTask

Level = Annotated[int, Field(ge=-1, lt=LEVELS)]


class TerrainLevel(TermState):
    """An environment that has covered the share `up` of its commanded distance goes up a level,
    and one that fell, or covered less than `down`, goes down. Evaluation is on the level
    `evaluated`, or on all in equal shares."""

    name, state_names = "terrain_level", ("level", "travel")

    def __init__(self, task: CommandedTask, settings: Mapping[str, Any]) -> None:
        self._index = torch.arange(task.num_envs, device=task.device)
        self.level = torch.zeros_like(self._index)
        #: Metres in this episode: along the command, and commanded.
        self.travel = torch.zeros(task.num_envs, 2, device=task.device)

    def __call__(
        self,
        task: CommandedTask,
        mask: Tensor,
        up: Share = 0.7,
        down: Share = 0.4,
        evaluated: Level = -1,
    ) -> Tensor:
        if evaluated not in range(-1, LEVELS):
            raise InputError(f"The terrain's levels are 0 to {LEVELS - 1}, not {evaluated}.")
        if task.run_info.evaluating:
            shares = (LEVELS // 2 + self._index) % LEVELS  # so that a video shows a middling one
            self.level = shares if evaluated < 0 else torch.full_like(self.level, int(evaluated))
            return self.level
        covered, commanded = self.travel.unbind(1)
        worse = task.terminated | (covered < down * commanded)
        # Half a tile, or it may never have left the platform that it starts on.
        better = ~worse & (covered > up * commanded) & (covered > 8 * task.height)
        self.level = (self.level + mask * (better.long() - worse.long())).clamp(0, LEVELS - 1)
        return self.level

    def update(self, task: CommandedTask) -> None:
        wanted = task.command[:, :2]
        speed = wanted.norm(dim=1)
        along = (task.velocity[:, :2] * wanted).sum(1) / speed.clamp(min=1e-6)
        self.travel = self.travel + task.dt * torch.stack([along, speed], 1)

    def clear(self, task: CommandedTask, mask: Tensor) -> None:
        self.travel = self.travel.masked_fill(mask[:, None], 0.0)

    def place(self, task: CommandedTask, ground: Ground, qpos: Tensor) -> None:
        """Moves each base in `qpos` to the middle of its tile, facing any way."""
        qpos[:, :2] = self._corners(ground) + ground.tile / 2
        around = [qpos[:, :2] + task.height * task.uniform(-1, 1, 2) for _ in range(4)]
        qpos[:, 2] += ground.height(torch.stack([qpos[:, :2], *around])).amax(0)
        heading = rotations.about(2, task.uniform(-math.pi, math.pi))
        qpos[:, 3:7] = rotations.product(heading, qpos[:, 3:7])

    def wrap(self, ground: Ground, xy: Tensor) -> None:
        """Brings `xy` back onto its tile, whose rim is flat, so that its sides can be joined."""
        xy -= ground.tile * ((xy - self._corners(ground)) / ground.tile).floor()

    def _corners(self, ground: Ground) -> Tensor:
        """[N, 2]: where each environment's tile starts."""
        column = (self._index + self._index // LEVELS) % ground.columns
        return ground.tile * torch.stack([column, self.level], 1)
