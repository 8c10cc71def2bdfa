"""Heads: the last layer of a network, and what its outputs mean. They work in float32."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from pql_hydra.networks.layers import StackedLinear, affine

LOG_STD_RANGE = (-20.0, 2.0)
QUIET_SCALE, QUIET_LOG_STD = 0.01, -1.0


def exact_affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`affine` in float32, as bfloat16 moves in steps of 0.06 near a Q of 12."""
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return affine(x.float(), weight, bias)


class ActionHead(nn.Linear):
    """Deterministic actions in [-1, 1]. With `quiet`, they start near zero."""

    outputs_per_action = 1

    def __init__(self, inputs: int, actions: int, quiet: bool) -> None:
        super().__init__(inputs, self.outputs_per_action * actions)
        self.actions = actions
        if quiet:
            _quieten(self)
            self.bias.data[actions:] += QUIET_LOG_STD

    def forward(self, x: Tensor) -> Tensor:
        return exact_affine(x, self.weight.T, self.bias)

    def action(self, outputs: Tensor) -> Tensor:
        return torch.tanh(outputs[..., : self.actions])


class GaussianHead(ActionHead):
    """A diagonal Gaussian squashed by tanh (Haarnoja et al. 2018, appendix C)."""

    outputs_per_action = 2

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, -1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        action = torch.tanh(mean + log_std.exp() * noise)
        gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        return action, (gaussian - torch.log(1 - action.square() + 1e-6)).sum(-1)


class ValueHead(StackedLinear):
    """For each member of an ensemble, one value or several quantiles."""

    def __init__(self, members: int, inputs: int, outputs: int, quiet: bool) -> None:
        super().__init__(members, inputs, outputs)
        if quiet:
            _quieten(self)

    def forward(self, x: Tensor) -> Tensor:
        return exact_affine(x, *self.first(len(x)))


class CategoricalHead(ValueHead):
    """Probabilities of fixed returns (Bellemare et al. 2017). Calling it gives their mean.

    The returns span ±`limit`: evenly near zero, and in equal ratios beyond a fiftieth of it. So
    one support resolves both a new policy's small values and a good one's large ones.
    """

    support: Tensor

    def __init__(self, members: int, inputs: int, atoms: int, quiet: bool, limit: float) -> None:
        super().__init__(members, inputs, atoms, quiet)
        shares = (math.asinh(50) * torch.linspace(-1, 1, atoms)).sinh() / 50
        self.register_buffer("support", limit * shares)
        self.bias.data -= 10 * shares.abs()  # or the far atoms would drown the first values

    def logits(self, x: Tensor) -> Tensor:
        return super().forward(x)

    def forward(self, x: Tensor) -> Tensor:
        return (self.logits(x).softmax(-1) * self.support).sum(-1, keepdim=True)


class ClippedGaussianHead(ActionHead):
    """A diagonal Gaussian whose standard deviation is the same in every state. Draws are clipped
    later."""

    def __init__(self, inputs: int, actions: int, quiet: bool, std: float) -> None:
        super().__init__(inputs, actions, quiet)
        self.log_std = nn.Parameter(torch.full((actions,), math.log(std)))

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.clamp(-1, 1)


def _quieten(layer: nn.Module) -> None:
    for param in layer.parameters():
        param.data.mul_(QUIET_SCALE)
