"""A network body of your own. From the repository's root:

PYTHONPATH=examples/own_network python -m pql_hydra.train algo.body=my_network:DenseBody
"""

from __future__ import annotations

import torch
from torch import Tensor, nn


class DenseBody(nn.Module):
    """Each layer after the first sees the inputs again, as in D2RL (Sinha et al. 2020)."""

    def __init__(self, inputs: int, hidden: list[int], activation: nn.Module) -> None:
        super().__init__()
        sizes = [inputs] + [width + inputs for width in hidden[:-1]]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(size, width), nn.LayerNorm(width), activation)
            for size, width in zip(sizes, hidden)
        )

    def forward(self, x: Tensor) -> Tensor:
        """[batch, inputs] to [batch, hidden[-1]]."""
        first, *others = self.layers
        features = first(x)
        for layer in others:
            features = layer(torch.cat([features, x], dim=1))
        return features
