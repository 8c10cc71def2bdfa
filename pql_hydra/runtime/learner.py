"""The value learner and the policy learner."""

from __future__ import annotations

import copy
import functools
import logging
from typing import Any, Callable, Tuple

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.replay.ring import Ring
from pql_hydra.replay.rows import unpack
from pql_hydra.runtime.compiler import (
    can_compile,
    can_compile_gradients,
    compile_errors,
    compiled,
    compiled_with_gradients,
)

log = logging.getLogger(__name__)
Logged = Tuple[Tensor, Tuple[str, ...]]  # each metric and then a 1, and the metrics' names


class Learner:
    """Runs one half of the algorithm, "value" or "policy", on its own copy of the agent.

    `work` does the same operations on the same tensors in every tick, so it can be captured.
    """

    def __init__(
        self,
        half: str,
        agent: Agent,
        ring: Ring,
        updates: int,
        compile: bool,
        mixed_precision: bool,
    ) -> None:
        self.ring, self.updates, self.mixed_precision = ring, updates, mixed_precision
        self.device = ring.rows.device
        self.agent = copy.deepcopy(agent).to(self.device)
        self.algorithm = self.agent.algorithm
        if half == "policy":  # so that the compiled backward pass skips their gradients
            self.algorithm.model.critic.requires_grad_(False)
        self.generator = torch.Generator(self.device)
        self._half_loss = getattr(self.algorithm, f"{half}_loss")
        self._step = getattr(self.algorithm, f"{half}_step")
        self._ways = self._ways_to_update(compile and can_compile(self.device.type))
        self._names: tuple[str, ...] = ()
        self._sums = torch.zeros(0)  # each metric, then the number of updates

    @property
    def compiled(self) -> bool:
        return len(self._ways) > 1

    @torch.enable_grad()
    def work(self) -> None:
        size = self.algorithm.settings.batch_size
        shape = (size, self.agent.spec.action_dim)
        for _ in range(self.updates):
            rows = self.ring.sample(size, self.generator, self.algorithm.settings.replay_recency)
            noise = torch.randn(shape, generator=self.generator, device=self.device)
            values, self._names = self._fastest_update(rows, noise)
            if not len(self._sums):
                self._sums = torch.zeros_like(values, dtype=torch.float64)
            self._sums += values

    def _ways_to_update(self, compile: bool) -> list[Callable[[Tensor, Tensor], Logged]]:
        """The fastest first, and eager code last."""
        eager = functools.partial(self._update, self._rows_loss)
        if not compile:
            return [eager]
        ways = [functools.partial(self._update, compiled(self._rows_loss)), eager]
        if self.device.type == "cpu" and can_compile_gradients():
            return [compiled_with_gradients(eager), *ways]
        return [*ways]  # on CUDA, capture removes the Python around the loss

    def _fastest_update(self, rows: Tensor, noise: Tensor) -> Logged:
        """A way that cannot be compiled has changed nothing yet, so the next one takes over."""
        while True:
            try:
                return self._ways[0](rows, noise)
            except compile_errors() as error:
                if not self.compiled:
                    raise
                del self._ways[0]
                slower = "only the loss is compiled" if self.compiled else "updates run eagerly"
                reason = str(error).strip().partition("\n")[0]
                log.warning("Compiling failed, so %s, which is slower: %s", slower, reason)

    def _update(self, loss_of: Callable[..., Any], rows: Tensor, noise: Tensor) -> Logged:
        if self.mixed_precision:
            # The cache of cast weights would go stale inside a captured graph.
            with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
                loss, values, names = loss_of(rows, noise)
        else:
            loss, values, names = loss_of(rows, noise)
        self._step(loss)
        return values, names

    def _rows_loss(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, tuple[str, ...]]:
        raw, normalize = unpack(rows, self.agent.spec), self.agent.normalizer
        batch = type(raw)(
            normalize(raw.obs), raw.action, raw.reward, raw.discount, normalize(raw.next_obs)
        )
        loss, metrics = self._half_loss(batch, noise)
        values = torch.stack([*metrics.values(), torch.ones_like(loss)]).detach()
        return loss, values, tuple(metrics)

    def collect(self) -> dict[str, float]:
        """Each metric's mean since the last call. Waits for the device."""
        if not len(self._sums):
            return {}
        *sums, count = self._sums.tolist()
        self._sums.zero_()
        return {name: total / count for name, total in zip(self._names, sums)} if count else {}
