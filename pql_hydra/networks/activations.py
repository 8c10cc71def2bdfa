"""Activations. Their backward passes need only the output, which the next layer keeps anyway."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class Activation(nn.Module):
    """`relu`, `elu` or `silu`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.activation_name = name  # which a saved model records

    def forward(self, x: Tensor) -> Tensor:
        return activate(x, self.activation_name)


def activate(x: Tensor, name: str) -> Tensor:
    if name == "silu" or not torch.compiler.is_dynamo_compiling():
        return getattr(torch.nn.functional, name)(x)
    return Relu.apply(x) if name == "relu" else Elu.apply(x)


class Relu(torch.autograd.Function):
    """ReLU. For the built-in one the compiler saves a mask of bytes, which a CPU reads slowly."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = torch.relu(x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0].sign()


class Elu(torch.autograd.Function):
    """ELU. The built-in one compiles to a slow `expm1`, and to an `exp` in the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = torch.where(x > 0, x, x.exp() - 1)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * (ctx.saved_tensors[0].clamp(max=0) + 1)
