"""Batches of which a share is demonstrations, or is relabelled with hindsight."""

from __future__ import annotations

from typing import Iterator, Protocol, Sequence

import torch
from torch import Tensor

from pql_hydra.buffers.demonstrations import Demonstrations
from pql_hydra.buffers.episode_ring import EpisodeRing
from pql_hydra.buffers.goals import Goals
from pql_hydra.buffers.ring import Ring, row_width, unpack
from pql_hydra.buffers.stretches import fold, split
from pql_hydra.core.agent import Agent
from pql_hydra.core.batch import Batch
from pql_hydra.runtime.batches import Imitation, ReplayBatches
from pql_hydra.runtime.reward_scale import RewardScale


class Share(Protocol):
    """Some of a batch's rows. `sample` runs eagerly, and `batch` is part of the compiled update."""

    count: int

    def sample(self, generator: torch.Generator) -> None: ...

    def batch(self, gamma: Tensor) -> Batch: ...


class Stretches:
    """The tensors that a share samples into, which stay at one address."""

    def __init__(self, agent: Agent, count: int) -> None:
        self.spec, self.settings, self.count = agent.spec, agent.algorithm.settings, count
        self.rows = agent.action_low.new_zeros(self.settings.n_step, count, row_width(self.spec))
        self.remaining = torch.zeros(count, dtype=torch.int64, device=self.rows.device)


class DemonstratedShare(Stretches):
    def __init__(self, agent: Agent, count: int, demos: Demonstrations) -> None:
        super().__init__(agent, count)
        self.demos = demos

    def sample(self, generator: torch.Generator) -> None:
        rows, remaining = self.demos.sample(self.count, len(self.rows), generator)
        self.rows.copy_(rows)
        self.remaining.copy_(remaining)

    def batch(self, gamma: Tensor) -> Batch:
        return fold(split(self.rows, self.spec), self.remaining, gamma)


class HindsightShare(Stretches):
    def __init__(self, agent: Agent, count: int, episodes: EpisodeRing, goals: Goals) -> None:
        super().__init__(agent, count)
        self.episodes, self.goals = episodes, goals
        self.goal = torch.zeros_like(goals.desired(self.rows[0]))

    def sample(self, generator: torch.Generator) -> None:
        rows, remaining, later = self.episodes.sample(
            self.count, len(self.rows), generator, self.settings.replay_recency
        )
        self.rows.copy_(rows)
        self.remaining.copy_(remaining)
        self.goal.copy_(self.goals.achieved(unpack(later, self.spec).next_obs))
        if self.goals.on_host:
            for step in split(self.rows, self.spec):  # whose columns are views
                rescored = self.goals.rescored(step, self.goal)
                step.reward.copy_(rescored.reward)
                step.discount.copy_(rescored.discount)

    def batch(self, gamma: Tensor) -> Batch:
        goals, steps = self.goals, split(self.rows, self.spec)
        if not goals.on_host:
            steps = [goals.rescored(step, self.goal) for step in steps]
        obs, action, reward, discount, next_obs = fold(steps, self.remaining, gamma)
        obs, next_obs = goals.aimed_at(obs, self.goal), goals.aimed_at(next_obs, self.goal)
        return Batch(obs, action, reward, discount, next_obs)


class MixedBatches(ReplayBatches):
    """Replay gives the rows that `shares` leave. The engine keeps `gamma` at the actor's value."""

    def __init__(
        self,
        ring: Ring,
        agent: Agent,
        reward_scale: RewardScale,
        updates: int,
        size: int,
        shares: Sequence[Share],
    ) -> None:
        super().__init__(ring, agent, reward_scale, updates, size)
        self.shares, self.gamma = shares, self.rows.new_zeros(())
        self.replayed = torch.empty_like(self.rows[sum(share.count for share in shares) :])
        first, start = shares[0], len(self.replayed)
        if isinstance(first, DemonstratedShare):
            weight = first.demos.imitation_weight(agent.algorithm.settings.imitation, agent.spec)
            self.imitation = Imitation(start, start + first.count, weight) if weight else None

    def sample(self, generator: torch.Generator) -> Iterator[None]:
        recency = self.agent.algorithm.settings.replay_recency
        for _ in range(self.updates):
            self.ring.sample(len(self.replayed), generator, recency, out=self.replayed)
            for share in self.shares:
                share.sample(generator)
            yield

    def unpack(self) -> Batch:
        parts = [unpack(self.replayed, self.agent.spec)] if len(self.replayed) else []
        parts += [share.batch(self.gamma) for share in self.shares]
        return Batch(*[torch.cat([part[field] for part in parts]) for field in range(5)])
