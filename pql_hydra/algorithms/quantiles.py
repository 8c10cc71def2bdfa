"""Truncation and the quantile Huber loss, in their fast forms."""

from __future__ import annotations

import torch
from torch import Tensor


def lowest(atoms: Tensor, keep: int) -> Tensor:
    """Ones at the `keep` lowest of each column of `atoms` [K, B], and zeros elsewhere.

    Counting compiles to vector code, and a sort does not. Of equal atoms, the first is lower.
    """
    index = torch.arange(len(atoms), device=atoms.device, dtype=atoms.dtype)
    # Without `sign`, torch 2.4 writes C++ for this that does not compile.
    earlier = (index[:, None] - index).sign().clamp(min=0)[:, :, None]
    own, other = atoms[:, None], atoms
    below = torch.where(other == own, earlier, torch.where(other < own, 1.0, 0.0))
    return (keep - below.sum(1)).clamp(0, 1)


def batch_last_loss(
    quantiles: Tensor, atoms: Tensor, keep: int, threshold: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """The mean quantile Huber loss of `quantiles` [critics, Q, B] against the `keep` lowest of
    `atoms` [K, B], and the mean of those. The loss is quadratic within `threshold`.

    The gradient has a closed form, so no [critics, Q, K, B] tensor is kept for the backward
    pass, and compiled code never makes one.
    """
    count = quantiles.shape[1]
    with torch.no_grad():
        weight = lowest(atoms, keep) / keep
        level = (torch.arange(count, device=atoms.device) + 0.5) / count
        error = quantiles[:, :, None] - atoms
        clipped = error.clamp(-threshold, threshold)  # type: ignore[arg-type]
        # (1 - level) * clipped above the target, and level * clipped below it
        slope = (0.5 * clipped + (0.5 - level)[:, None, None] * clipped.abs()) * weight
        gradient = slope.sum(2)
        value = (slope * (error - 0.5 * clipped)).sum(2).mean()
        target = (atoms * weight).sum(0).mean()
    # The second term is zero, and has the derivative that the first one lacks.
    return value + (gradient * (quantiles - quantiles.detach())).mean(), target
