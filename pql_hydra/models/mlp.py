"""Multilayer perceptrons, single and stacked."""

from __future__ import annotations

from typing import Any, Sequence

import torch
from torch import Tensor, nn


def mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class StackedLinear(nn.Module):
    """M independent linear layers as one batched product: [M, B, inputs] to [M, B, outputs]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5  # as nn.Linear
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        bias: Tensor = self.bias
        if len(x) < len(weight):  # only the first members were asked for
            weight, bias = weight[: len(x)], bias[: len(x)]
        # Unlike baddbmm, this lets the compiler fuse the bias into the activation.
        return torch.bmm(x, weight) + bias


def standardize(x: Tensor) -> Tensor:
    """Layer normalisation without gain or bias. Two plain sums compile to faster CPU code than
    the running variance of `F.layer_norm`."""
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)


class Rectify(torch.autograd.Function):
    """ReLU. For the built-in one the compiler saves a mask of bytes, which a CPU reads slowly."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = torch.relu(x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0].sign()
