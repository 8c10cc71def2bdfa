"""Running observation statistics."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn

CLIP = 5.0
MIN_STD = 1e-4
CONSTANT_STD = 1e-6
JITTER = 1e-4  # a standard deviation below this share of the mean


class Normalizer(nn.Module):
    """Maps observations to zero mean and unit variance, clipped to ±CLIP. Updated in place.

    `normalized` has a flag for each column. Those that are false pass as they are, unclipped.
    """

    count: Tensor
    running_mean: Tensor
    running_var: Tensor
    shift: Tensor
    scale: Tensor
    normalized: Tensor

    def __init__(self, normalized: Sequence[bool], enabled: bool = True) -> None:
        super().__init__()
        self.enabled = enabled
        self.has_raw_columns = not all(normalized)
        # Not saved with the weights, as a checkpoint's spec has it.
        self.register_buffer("normalized", torch.tensor(normalized).bool(), persistent=False)
        size = len(normalized)
        # float64, as a float32 mean stops moving long before a run's billionth row.
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("running_mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("running_var", torch.ones(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, obs: Tensor) -> Tensor:
        """`obs` may leave out the privileged columns at the end."""
        if not self.enabled:
            return obs
        width = obs.shape[-1]
        scaled = ((obs - self.shift[:width]) * self.scale[:width]).clamp(-CLIP, CLIP)
        if self.has_raw_columns:
            return torch.where(self.normalized[:width], scaled, obs)
        return scaled

    def update(self, obs: Tensor, valid: Tensor) -> None:
        """Merge in the rows of `obs` where `valid`."""
        if not self.enabled:
            return
        rows, skip = valid.sum(), ~valid[:, None]
        divisor = rows.clamp(min=1)
        mean = (obs.masked_fill(skip, 0).double().sum(0) / divisor).float()  # exact for a constant
        var = (obs - mean).masked_fill(skip, 0).square_().sum(0) / divisor
        self.merge(rows, mean, var)

    def merge(self, rows: Tensor, mean: Tensor, var: Tensor) -> None:
        """Merge in so many rows with this mean and variance (Chan's parallel formula)."""
        if not self.enabled:
            return
        self.count += rows
        share = rows / self.count.clamp(min=1e-9)
        delta = mean - self.running_mean
        self.running_mean += share * delta
        self.running_var += share * (var - self.running_var + (1 - share) * delta.square())
        self.shift.copy_(self.running_mean)
        # A column that has never moved has no variance to go by, so it is scaled by its size. One
        # that only jitters is not magnified.
        var, size = self.running_var, self.running_mean.square()
        floored = torch.where(var < JITTER**2 * size, var.clamp(min=1), var + MIN_STD**2)
        self.scale.copy_(torch.where(var < CONSTANT_STD**2, size.clamp(min=1), floored).rsqrt())
