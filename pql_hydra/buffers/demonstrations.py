"""Recorded episodes, as one-step rows on a learner's device."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

from pql_hydra.buffers.ring import unpack
from pql_hydra.buffers.stretches import offsets
from pql_hydra.core.spec import EnvSpec

SPARSE_SHARE = 0.1  # of steps, at most, in which a sparse reward differs from its usual value


class Demonstrations:
    """`rows` [T, width] are in order, and `ends` [T] marks each episode's last."""

    def __init__(self, rows: Tensor, ends: Tensor) -> None:
        self.rows, self.ends = rows, ends
        index = torch.arange(len(rows), device=rows.device)
        last = torch.where(ends, index, len(rows) - 1).flip(0).cummin(0).values.flip(0)
        self.remaining = last - index

    def to(self, device: torch.device) -> Demonstrations:
        return Demonstrations(self.rows.to(device), self.ends.to(device))

    def imitation_weight(self, setting: float | Literal["auto"], spec: EnvSpec) -> float:
        """What `algo.imitation` comes to. A sparse reward says little of how to get to it. A dense
        one does, and copying would then hold the policy near a poor demonstrator."""
        if setting != "auto":
            return setting
        reward = unpack(self.rows, spec).reward
        return float(0 < (reward != reward.median()).float().mean() <= SPARSE_SHARE)

    def sample(self, count: int, n_step: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Stretches [n_step, count, width], and how many steps follow the first of each."""
        draw = torch.rand(count, generator=generator, device=self.rows.device, dtype=torch.float64)
        first = (draw * len(self.rows)).long()
        remaining = self.remaining[first]
        return self.rows[first + offsets(remaining, n_step)], remaining
