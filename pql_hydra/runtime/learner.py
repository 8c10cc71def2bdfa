"""The value learner and the policy learner."""

from __future__ import annotations

import copy
import functools
from typing import Callable, Collection

import torch
from torch import Tensor

from pql_hydra.buffers.ring import Ring, unpack
from pql_hydra.core.agent import Agent
from pql_hydra.core.optimizer import Adam
from pql_hydra.runtime.compiler import Compiled, Fastest, can_compile_gradients
from pql_hydra.runtime.reward_scale import RewardScale


class Learner:
    """Runs one half of the algorithm, "value" or "policy", on its own copy of the agent,
    of which it writes the entries in `owned`.

    `work` does the same operations on the same tensors in every tick, so it can be captured.
    """

    def __init__(
        self,
        half: str,
        owned: Collection[str],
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
        for name, param in self.algorithm.named_parameters():
            if name not in owned:  # so that the compiled backward pass skips its gradient
                param.requires_grad_(False)
        self.reward_scale = RewardScale().to(self.device)
        self.generator = torch.Generator(self.device)
        modules = self.algorithm.named_modules()
        self.optimizers = [
            x for name, x in modules if isinstance(x, Adam) and f"{name}.lr" in owned
        ]
        self._half_loss = getattr(self.algorithm, f"{half}_loss")
        self._step = getattr(self.algorithm, f"{half}_step")
        self._fastest_update = Fastest(self._ways_to_update(compile))
        size = self.algorithm.settings.batch_size
        self._rows = ring.rows.new_empty(size, ring.rows.shape[1])
        self._noise = ring.rows.new_empty(size, agent.spec.action_dim)
        self._names: tuple[str, ...] = ()
        self.working = False  # which stays true if an update fails half done
        self._sums = torch.zeros(0)  # each metric, then the number of updates

    @property
    def compiled(self) -> bool:
        return len(self._fastest_update.ways) > 1

    @torch.enable_grad()
    def work(self) -> None:
        recency, self.working = self.algorithm.settings.replay_recency, True
        for index in range(self.updates):
            self.ring.sample(len(self._rows), self.generator, recency, out=self._rows)
            self._noise.normal_(generator=self.generator)
            values = self._fastest_update.again() if index else self._fastest_update()
            if not len(self._sums):
                self._sums = torch.zeros_like(values, dtype=torch.float64)
            self._sums += values
        self.working = False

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
        raw, normalize = unpack(self._rows, self.agent.spec), self.agent.normalizer
        reward = raw.reward * self.reward_scale.factor
        batch = type(raw)(
            normalize(raw.obs), raw.action, reward, raw.discount, normalize(raw.next_obs)
        )
        loss, metrics = self._half_loss(batch, self._noise)
        self._names = tuple(metrics)
        return loss, torch.stack([*metrics.values(), torch.ones_like(loss)]).detach()

    def collect(self) -> dict[str, float]:
        """Each metric's mean since the last call. Waits for the device."""
        if not len(self._sums):
            return {}
        *sums, count = self._sums.tolist()
        self._sums.zero_()
        return {name: total / count for name, total in zip(self._names, sums)} if count else {}
