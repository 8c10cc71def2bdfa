"""`algo.body=mlp`: a linear layer and an activation for each width."""

from __future__ import annotations

from typing import Sequence

from torch import Tensor, nn

from pql_hydra.networks.activations import Activation, activate
from pql_hydra.networks.layers import Linear, StackedLinear, standardize


def layer_sizes(inputs: int, hidden: Sequence[int]) -> list[tuple[int, int]]:
    """The inputs and outputs of each linear layer."""
    return list(zip([inputs, *hidden], hidden))


def mlp(inputs: int, hidden: Sequence[int], activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size in layer_sizes(inputs, hidden):
        layers += [Linear(*size), Activation(activation)]
    return nn.Sequential(*layers)


class StackedMLP(nn.ModuleList):
    """[M, B, inputs] to [M, B, width]. With a smaller M, only the first members run."""

    def __init__(
        self, members: int, inputs: int, hidden: Sequence[int], activation: str, layer_norm: bool
    ) -> None:
        super().__init__(StackedLinear(members, *size) for size in layer_sizes(inputs, hidden))
        self.activation_name, self.layer_norm = activation, layer_norm

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x)
            x = activate(standardize(x) if self.layer_norm else x, self.activation_name)
        return x
