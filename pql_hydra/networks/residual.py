"""`algo.body=residual`: the encoder of SimBa (Lee et al. 2024).

    x = embedding(inputs)
    x = x + down(activation(up(layer_norm(x))))    for each block
    features = layer_norm(x)

SimBa's blocks have one width. Here each has its own, with a linear layer wherever that changes.
Its layer normalisations have a gain and a bias, which these leave to the linear layer after them.
"""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn

from pql_hydra.networks.activations import Activation
from pql_hydra.networks.layers import Linear, StackedLinear, standardize

EXPANSION = 4  # a block's inner width, as a multiple of its own


class ResidualBody(nn.Module):
    """One network, or with `members` an ensemble: [M, B, inputs] to [M, B, width]."""

    body_name = "residual"

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, members: int | None = None
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width in hidden:
            if not layers or width != inputs:
                layers.append(_linear(inputs, width, members, orthogonal=True))
            layers.append(ResidualBlock(width, activation, members))
            inputs = width
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return standardize(self.layers(x))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, activation: str, members: int | None) -> None:
        super().__init__()
        self.up = _linear(width, EXPANSION * width, members)
        self.activation = Activation(activation)
        self.down = _linear(EXPANSION * width, width, members)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.activation(self.up(standardize(x))))


def layer_sizes(inputs: int, hidden: Sequence[int]) -> list[tuple[int, int]]:
    """The inputs and outputs of each linear layer."""
    sizes: list[tuple[int, int]] = []
    for width in hidden:
        if not sizes or width != inputs:
            sizes.append((inputs, width))
        sizes += [(width, EXPANSION * width), (EXPANSION * width, width)]
        inputs = width
    return sizes


@torch.no_grad()
def _linear(inputs: int, outputs: int, members: int | None, orthogonal: bool = False) -> nn.Module:
    """With no bias at first, and orthogonal weights or He's normal ones."""
    layer = Linear(inputs, outputs) if members is None else StackedLinear(members, inputs, outputs)
    layer.bias.zero_()
    for matrix in layer.weight.view(-1, *layer.weight.shape[-2:]):
        if orthogonal:
            nn.init.orthogonal_(matrix)
        else:
            matrix.normal_(std=(2 / inputs) ** 0.5)
    return layer
