"""SOAP (Vyas et al. 2024): AdamW in the eigenbases of each weight matrix's gradients."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor

from pql_hydra.optimizers.adam import EPSILON, Adam

BETA1, BETA2 = 0.9, 0.99
MAX_SIDE = 1024  # above it, the products cost more than they gain


def is_matrix(param: Tensor) -> bool:
    """Or a stack of them. A bias kept as one row is not."""
    return param.dim() >= 2 and min(param.shape[-2:]) > 1


class Soap(Adam):
    """Matrices keep their moments in rotated coordinates. Other parameters, and the last one
    that takes inputs if `plain_head`, get AdamW.

    `step` can be compiled and captured. It only gathers covariances: the bases start as the
    identity, and move when `refresh` is called.
    """

    #: Of a step's matrix products, if not the parameters' own. The state keeps its precision.
    product_dtype: torch.dtype | None = None

    def __init__(
        self,
        params: Sequence[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        plain_head: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, max_grad_norm)
        weights = [i for i, param in enumerate(params) if param.dim() >= 2 and param.shape[-2] > 1]
        self.rotated = [
            index
            for index in (weights[:-1] if plain_head else weights)
            if is_matrix(params[index]) and max(params[index].shape[-2:]) <= MAX_SIDE
        ]
        for index in self.rotated:
            *stack, rows, columns = params[index].shape
            for side, size in (("left", rows), ("right", columns)):
                identity = torch.eye(size).to(params[index]).repeat(*stack, 1, 1)
                self.register_buffer(f"{side}{index}", identity)
                self.register_buffer(f"{side}_covariance{index}", torch.zeros_like(identity))

    def _state(self, index: int, *names: str) -> list[Tensor]:
        return [getattr(self, f"{name}{index}") for name in names]

    def _move(self, params: Sequence[Tensor], grads: list[Tensor]) -> None:
        (steps,) = self._state(0, "step")  # one count serves all
        steps += 1
        bias_correction1, bias_correction2 = (
            1 - torch.exp(steps * math.log(beta)) for beta in (BETA1, BETA2)
        )
        step_size = self.lr * bias_correction2.sqrt() / bias_correction1
        for index, (param, grad) in enumerate(zip(params, grads)):
            mean, square = self._state(index, "mean", "square")
            if index in self.rotated:
                rows, columns = self._state(index, "left_covariance", "right_covariance")
                grad = grad.to(self.product_dtype or param.dtype)
                rows += (1 - BETA2) * (grad @ grad.mT - rows)
                columns += (1 - BETA2) * (grad.mT @ grad - columns)
                left, right = (x.to(grad.dtype) for x in self._state(index, "left", "right"))
                grad = (left.mT @ grad @ right).to(param.dtype)
            mean += (1 - BETA1) * (grad - mean)
            square += (1 - BETA2) * (grad * grad - square)
            direction = mean / (square.sqrt() + EPSILON)
            if index in self.rotated:
                direction = (left @ direction.to(left.dtype) @ right.mT).to(param.dtype)
            param -= step_size * direction
            param *= 1 - self.lr * self.weight_decay

    @torch.no_grad()
    def refresh(self) -> None:
        """One power iteration for each basis. Unlike `eigh`, it never waits for the device."""
        for index in self.rotated:
            mean, square = self._state(index, "mean", "square")
            for side, moments in (("left", (mean, square)), ("right", (mean.mT, square.mT))):
                basis, covariance = self._state(index, side, f"{side}_covariance")
                _follow(basis, covariance, *moments)


def _follow(basis: Tensor, covariance: Tensor, mean: Tensor, square: Tensor) -> None:
    """Rotate `basis` towards the eigenvectors, largest first, and the moments' rows with it."""
    product = covariance @ basis
    order = (basis * product).sum(-2).argsort(dim=-1, descending=True, stable=True)
    product = product.gather(-1, order[..., None, :].expand_as(product))
    new = torch.linalg.qr(product).Q
    mean.copy_(new.mT @ (basis @ mean))
    square.copy_(square.gather(-2, order[..., None].expand_as(square)))
    basis.copy_(new)
