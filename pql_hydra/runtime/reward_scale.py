"""The factor that `task.reward_scale` stands for."""

from __future__ import annotations

from typing import Literal, Mapping

import torch
from torch import Tensor, nn

from pql_hydra.runtime.snapshots import copy_into

TYPICAL_REWARD = 0.1


class RewardScale(nn.Module):
    """A fixed factor, or with "auto" the one that brings the root mean square of all rewards so
    far to TYPICAL_REWARD.

    Replay and rollouts hold rewards as they came, and are scaled on their way to a loss, so old
    rows agree with new.
    """

    count: Tensor
    squares: Tensor
    factor: Tensor

    def __init__(self, setting: float | Literal["auto"]) -> None:
        super().__init__()
        self.automatic = setting == "auto"
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("squares", torch.zeros((), dtype=torch.float64))
        self.register_buffer("factor", torch.tensor(1.0 if setting == "auto" else float(setting)))

    def forward(self, reward: Tensor) -> Tensor:
        return reward * self.factor

    def update(self, reward: Tensor, valid: Tensor) -> None:
        if self.automatic:
            self.merge(valid.sum(), (reward * valid).double().square().sum())

    def merge(self, count: Tensor, squares: Tensor) -> None:
        """Take in so many rewards, whose squares have this sum."""
        if not self.automatic:
            return
        self.count += count
        self.squares += squares
        factor = TYPICAL_REWARD * (self.count / self.squares).sqrt()
        self.factor.copy_(torch.where(self.squares > 0, factor.clamp(max=1e30), 1.0))

    def continue_from(self, state: Mapping[str, Tensor]) -> None:
        """Take over the statistics in a saved state. A fixed factor stays as it is."""
        if self.automatic:
            copy_into(self.state_dict(), state)
