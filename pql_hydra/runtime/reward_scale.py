"""The factor that `task.reward_scale=auto` stands for."""

from __future__ import annotations

import torch
from torch import Tensor, nn

TYPICAL_REWARD = 0.1


class RewardScale(nn.Module):
    """Brings the root mean square of all rewards so far to TYPICAL_REWARD.

    Replay holds rewards as they came, and learners scale each batch, so old rows agree with new.
    """

    count: Tensor
    squares: Tensor
    factor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("squares", torch.zeros((), dtype=torch.float64))
        self.register_buffer("factor", torch.ones(()))

    def update(self, reward: Tensor, valid: Tensor) -> None:
        self.count += valid.sum()
        self.squares += (reward * valid).double().square().sum()
        factor = TYPICAL_REWARD * (self.count / self.squares).sqrt()
        self.factor.copy_(torch.where(self.squares > 0, factor.clamp(max=1e30), 1.0))
