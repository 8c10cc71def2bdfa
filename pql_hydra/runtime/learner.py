"""The value learner and the policy learner."""

from __future__ import annotations

import copy
import logging
from typing import Any, Callable

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.replay.ring import Ring
from pql_hydra.replay.rows import unpack
from pql_hydra.runtime.compiler import can_compile, compiled

log = logging.getLogger(__name__)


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
        self.compiled = compile and can_compile(self.device.type)
        self._loss: Callable[..., Any] = (
            compiled(self._rows_loss) if self.compiled else self._rows_loss
        )
        self._names: tuple[str, ...] = ()
        self._sums = torch.zeros(0)  # each metric, then the number of updates

    @torch.enable_grad()
    def work(self) -> None:
        size = self.algorithm.settings.batch_size
        shape = (size, self.agent.spec.action_dim)
        for _ in range(self.updates):
            rows = self.ring.sample(size, self.generator, self.algorithm.settings.replay_recency)
            noise = torch.randn(shape, generator=self.generator, device=self.device)
            loss, values = (
                self._run(rows, noise)[:2] if len(self._sums) else self._first_loss(rows, noise)
            )
            self._step(loss)
            self._sums += values

    def _first_loss(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Learns the metrics' names, and whether the compiler works."""
        try:
            loss, values, self._names = self._run(rows, noise)
        except torch._dynamo.exc.TorchDynamoException as error:
            reason = str(error).strip().splitlines()[0]
            log.warning("Compiling failed, so updates run eagerly, which is slower: %s", reason)
            self.compiled, self._loss = False, self._rows_loss
            loss, values, self._names = self._run(rows, noise)
        self._sums = torch.zeros_like(values, dtype=torch.float64)
        return loss, values

    def _run(self, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, tuple[str, ...]]:
        if not self.mixed_precision:
            return self._loss(rows, noise)
        # The cache of cast weights would go stale inside a captured graph.
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            return self._loss(rows, noise)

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
