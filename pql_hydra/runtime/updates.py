"""Gradient steps in the fastest form that compiles, with their metrics added up on the device."""

from __future__ import annotations

import functools
from typing import Callable

import torch
from torch import Tensor

from pql_hydra.core.algorithm import Loss
from pql_hydra.runtime.compiler import Compiled, Fastest, can_compile_gradients


class Updates:
    """Subclasses give `loss`, which reads tensors that stay at one address."""

    def __init__(
        self, step: Callable[[Tensor], None], device: torch.device, compile: bool, bfloat16: bool
    ) -> None:
        self._step, self.device, self.mixed_precision = step, device, bfloat16
        self._fastest_update = Fastest(self._ways_to_update(compile))
        self._names: tuple[str, ...] = ()
        self._sums = torch.zeros(0)  # each metric, then the number of updates
        self.working = False  # which stays true if an update fails half done

    def loss(self) -> Loss:
        raise NotImplementedError

    @property
    def compiled(self) -> bool:
        return len(self._fastest_update.ways) > 1

    def update(self, again: bool) -> None:
        """`again` says that only the tensors' values have changed since the last one."""
        values = self._fastest_update.again() if again else self._fastest_update()
        if not len(self._sums):
            self._sums = torch.zeros_like(values, dtype=torch.float64)
        self._sums += values

    def _ways_to_update(self, compile: bool) -> dict[str, Callable[[], Tensor]]:
        """The fastest first, and eager code last."""
        eager, device = functools.partial(self._update, self._batch_loss), self.device.type
        ways: dict[str, Callable[[], Tensor]] = {}
        if compile and can_compile_gradients():
            ways["updates are compiled"] = Compiled(eager, device, gradients=True)
        if compile:
            loss = Compiled(self._batch_loss, device)
            ways["only the loss is compiled"] = functools.partial(self._update, loss)
        return {**ways, "updates run eagerly": eager}

    def _update(self, batch_loss: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        if self.mixed_precision:
            # The cache of cast weights would go stale inside a captured graph.
            with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
                loss, values = batch_loss()
        else:
            loss, values = batch_loss()
        self._step(loss)
        return values

    def _batch_loss(self) -> tuple[Tensor, Tensor]:
        """The loss, and each metric followed by a 1."""
        loss, metrics = self.loss()
        self._names = tuple(metrics)
        return loss, torch.stack([*metrics.values(), torch.ones_like(loss)]).detach()

    def collect(self) -> dict[str, float]:
        """Each metric's mean since the last call. Waits for the device."""
        if not len(self._sums):
            return {}
        *sums, count = self._sums.tolist()
        self._sums.zero_()
        return {name: total / count for name, total in zip(self._names, sums)} if count else {}
