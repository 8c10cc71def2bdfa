"""The value learner and the policy learner."""

from __future__ import annotations

import copy
from typing import Collection

import torch

from pql_hydra.buffers.ring import Ring, unpack
from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import Loss
from pql_hydra.optimizers.adam import Adam
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.updates import Updates


class Learner(Updates):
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
        self.ring, self.updates = ring, updates
        self.device = ring.rows.device
        self.agent = copy.deepcopy(agent).to(self.device)
        self.algorithm = self.agent.algorithm
        for name, param in self.algorithm.named_parameters():
            if name not in owned:  # so that the compiled backward pass skips its gradient
                param.requires_grad_(False)
        self.reward_scale = RewardScale().to(self.device)
        self.algorithm.reward_factor = self.reward_scale.factor
        self.generator = torch.Generator(self.device)
        modules = self.algorithm.named_modules()
        self.optimizers = [
            x for name, x in modules if isinstance(x, Adam) and f"{name}.lr" in owned
        ]
        self._half_loss = getattr(self.algorithm, f"{half}_loss")
        size = self.algorithm.settings.batch_size
        self._rows = ring.rows.new_empty(size, ring.rows.shape[1])
        self._noise = ring.rows.new_empty(size, agent.spec.action_dim)
        step = getattr(self.algorithm, f"{half}_step")
        super().__init__(step, self.device, compile, mixed_precision)

    @torch.enable_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        recency, self.working = self.algorithm.settings.replay_recency, True
        for index in range(self.updates):
            self.ring.sample(len(self._rows), self.generator, recency, out=self._rows)
            self._noise.normal_(generator=self.generator)
            self.update(again=index > 0)
        self.working = False

    def refresh_optimizers(self) -> None:
        for optimizer in self.optimizers:
            optimizer.refresh()

    def loss(self) -> Loss:
        raw, normalize = unpack(self._rows, self.agent.spec), self.agent.normalizer
        reward = raw.reward * self.reward_scale.factor
        batch = type(raw)(
            normalize(raw.obs), raw.action, reward, raw.discount, normalize(raw.next_obs)
        )
        return self._half_loss(batch, self._noise)
