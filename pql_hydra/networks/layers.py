"""Linear layers, single or stacked into an ensemble, and layer normalisation."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.weight.T, self.bias)


class StackedLinear(nn.Module):
    """M independent linear layers as one batched product: [M, B, inputs] to [M, B, outputs]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5  # as nn.Linear
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def first(self, members: int) -> tuple[Tensor, Tensor]:
        """The weights and biases of the first few."""
        if members == len(self.weight):
            return self.weight, self.bias
        return self.weight[:members], self.bias[:members]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.first(len(x))
        return affine(x, weight, bias)


def standardize(x: Tensor) -> Tensor:
    """Layer normalisation without gain or bias. Two plain sums compile to faster CPU code than
    the running variance of `F.layer_norm`."""
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x @ weight + bias`, with the batch last in memory. Compiled code then fills its vectors
    along the batch, however few the columns are, and fuses the bias into what follows."""
    if not torch.compiler.is_dynamo_compiling():
        return x @ weight + bias
    return (weight.mT @ x.mT).mT + bias
