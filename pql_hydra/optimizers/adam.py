"""Fused AdamW whose state is all tensors that exist from the start."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Adam(nn.Module):
    """Unlike `torch.optim`, it can be copied between devices, restored in place and captured
    in a CUDA graph, and its saved form does not depend on the torch version."""

    lr: Tensor

    def __init__(
        self,
        params: Sequence[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__()
        self.base_lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self.register_buffer("lr", torch.tensor(lr))
        for index, param in enumerate(params):
            self.register_buffer(f"mean{index}", torch.zeros_like(param))
            self.register_buffer(f"square{index}", torch.zeros_like(param))
            self.register_buffer(f"step{index}", torch.zeros(()))

    def scale_lr(self, scale: float) -> None:
        self.lr.fill_(self.base_lr * scale)

    def refresh(self) -> None:
        """Slow upkeep, which is left out of the captured step. Adam has none."""

    @torch.no_grad()
    def step(self, params: Sequence[Tensor], grads: Sequence[Tensor]) -> None:
        # The fused kernel walks raw memory, so a gradient must have its parameter's layout.
        grads = [grad.contiguous() for grad in grads]
        if self.max_grad_norm is not None:
            norm = torch.linalg.vector_norm(torch.cat([grad.flatten() for grad in grads]))
            scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            # Not in place: autograd may give two parameters one tensor.
            grads = list(torch._foreach_mul(grads, scale))
        self._move(params, grads)

    def _move(self, params: Sequence[Tensor], grads: list[Tensor]) -> None:
        lr, *state = self.buffers()
        if torch.compiler.is_dynamo_compiling():
            return self._plain_step(params, grads, lr, state)
        return adamw(
            list(params),
            grads,
            state[0::3],
            state[1::3],
            [],
            state[2::3],
            fused=True,
            capturable=lr.is_cuda,
            amsgrad=False,
            maximize=False,
            beta1=BETA1,
            beta2=BETA2,
            eps=EPSILON,
            lr=lr,
            weight_decay=self.weight_decay,
        )

    def _plain_step(
        self, params: Sequence[Tensor], grads: Sequence[Tensor], lr: Tensor, state: list[Tensor]
    ) -> None:
        """The same step as a formula, which the compiler fuses with the code around it."""
        for count in state[2::3]:
            count += 1
        steps = state[2].double()
        bias_correction1, bias_correction2 = (
            1 - torch.exp(steps * math.log(beta)) for beta in (BETA1, BETA2)
        )
        step_size, correction = (lr / bias_correction1).float(), bias_correction2.rsqrt().float()
        for param, grad, mean, square in zip(params, grads, state[0::3], state[1::3]):
            mean += (1 - BETA1) * (grad - mean)
            square += (1 - BETA2) * (grad * grad - square)
            param *= 1 - lr * self.weight_decay
            param -= step_size * mean / (square.sqrt() * correction + EPSILON)
