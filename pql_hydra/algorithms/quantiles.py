"""Truncation and the quantile Huber loss, in their fast forms."""

# No postponed annotations here: torch 2.4 reads the custom op's schema from real ones.

from typing import Tuple

import numpy as np
import torch
from torch import Tensor


@torch.library.custom_op("pql_hydra::batch_last_atoms", mutates_args=())
def batch_last_atoms(quantiles: Tensor, atoms: Tensor, keep: int) -> Tuple[Tensor, Tensor]:
    """`quantiles` [critics, B, Q] as [critics, Q, B], and the `keep` lowest of each row of
    `atoms` [B, K] as [keep, B].

    An op of its own, so that the compiler keeps this layout: with the batch last, the pairwise
    loop vectorises.
    """
    if atoms.device.type == "cpu":  # NumPy's sort is vectorised, and torch's is not
        ordered = torch.from_numpy(np.sort(atoms.numpy(), axis=1))
    else:
        ordered = atoms.sort(1).values
    dense = torch.contiguous_format
    return quantiles.mT.clone(memory_format=dense), ordered[:, :keep].T.clone(memory_format=dense)


@batch_last_atoms.register_fake
def _shapes(quantiles: Tensor, atoms: Tensor, keep: int) -> Tuple[Tensor, Tensor]:
    return quantiles.new_empty(quantiles.mT.shape), atoms.new_empty(keep, atoms.shape[0])


def truncated_quantile_loss(quantiles: Tensor, atoms: Tensor, keep: int) -> Tuple[Tensor, Tensor]:
    """The mean quantile Huber loss of `quantiles` [critics, B, Q] against the `keep` lowest of
    `atoms` [B, K], and the mean of those.

    The gradient has a closed form, so no [critics, Q, keep, B] tensor is kept for the backward
    pass, and compiled code never makes one.
    """
    count = quantiles.shape[2]
    with torch.no_grad():
        estimates, targets = batch_last_atoms(quantiles.detach(), atoms.detach(), keep)
        level = (torch.arange(count, device=quantiles.device) + 0.5) / count
        error = estimates[:, :, None] - targets
        clipped = error.clamp(-1, 1)
        # (1 - level) * clipped above the target, and level * clipped below it
        slope = 0.5 * clipped + (0.5 - level)[:, None, None] * clipped.abs()
        gradient = slope.mean(2).mT
        value = (slope * (error - 0.5 * clipped)).mean(2).mean()
    # The second term is zero, and has the derivative that the first one lacks.
    return value + (gradient * (quantiles - quantiles.detach())).mean(), targets.mean()
