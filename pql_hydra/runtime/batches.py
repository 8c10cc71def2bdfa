"""Where a learner's batches come from: replay, or the latest rollout."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from pql_hydra.buffers.ring import Ring, unpack
from pql_hydra.core.agent import Agent
from pql_hydra.core.batch import Batch
from pql_hydra.core.on_policy import Rollout
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.transform import replaced

Transitions = TypeVar("Transitions", Batch, Rollout)


def in_learning_units(raw: Transitions, agent: Agent, reward_scale: RewardScale) -> Transitions:
    """Observations normalised and rewards scaled, as every algorithm takes them."""
    return replaced(
        raw,
        reward=reward_scale(raw.reward),
        obs=agent.normalizer(raw.obs),
        next_obs=agent.normalizer(raw.next_obs),
    )


class Imitation(NamedTuple):
    """The rows of a batch whose actions the policy copies, and the weight of that loss."""

    start: int
    stop: int
    weight: float


class Batches(Protocol):
    """`sample` runs eagerly. The other two are part of the compiled update."""

    rows: Tensor  # [batch size, width] the current batch, which stays at one address
    imitation: Imitation | None

    def sample(self, generator: torch.Generator) -> Iterator[None]:
        """Fills `rows` and yields, once for each update of a tick."""

    def unpack(self) -> Any:
        """`rows` as a named tuple, as a transform takes it."""

    def normalize(self, batch: Any) -> Any:
        """That tuple as a loss takes it."""


class ReplayBatches:
    imitation: Imitation | None = None

    def __init__(
        self, ring: Ring, agent: Agent, reward_scale: RewardScale, updates: int, size: int
    ) -> None:
        self.ring, self.agent, self.reward_scale, self.updates = ring, agent, reward_scale, updates
        self.rows = ring.rows.new_empty(size, ring.rows.shape[1])

    def sample(self, generator: torch.Generator) -> Iterator[None]:
        recency = self.agent.algorithm.settings.replay_recency
        for _ in range(self.updates):
            self.ring.sample(len(self.rows), generator, recency, out=self.rows)
            yield

    def unpack(self) -> Batch:
        return unpack(self.rows, self.agent.spec)

    def normalize(self, batch: Batch) -> Batch:
        return in_learning_units(batch, self.agent, self.reward_scale)


class RolloutSamples:
    """What an on-policy algorithm makes of the latest rollout, with a row for each step.

    `keeps_raw_obs` is for a transform. Without one, the observations are normalised once for each
    rollout, and not in each update.
    """

    def __init__(
        self, rollout: Rollout, agent: Agent, reward_scale: RewardScale, keeps_raw_obs: bool
    ) -> None:
        self.rollout, self.agent, self.reward_scale = rollout, agent, reward_scale
        self.keeps_raw_obs = keeps_raw_obs
        columns = self._columns()
        self.tuple_type, self.widths = type(columns), [column.shape[2] for column in columns]
        self.rows = rollout.obs.new_zeros(rollout.reward.numel(), sum(self.widths))

    def refresh(self) -> None:
        torch.cat([column.flatten(0, 1) for column in self._columns()], 1, out=self.rows)

    @torch.no_grad()
    def _columns(self) -> Any:
        algorithm: Any = self.agent.algorithm
        columns = algorithm.samples(in_learning_units(self.rollout, self.agent, self.reward_scale))
        if self.keeps_raw_obs:
            return columns._replace(obs=self.rollout.obs[..., : columns.obs.shape[-1]])
        return columns


class RolloutBatches:
    """Each epoch is one shuffled pass over `samples`, in minibatches. For a policy with memory,
    it is environments that are shuffled, and a minibatch has their first steps, then their second
    steps, and so on."""

    imitation: Imitation | None = None

    def __init__(self, samples: RolloutSamples) -> None:
        self.samples, self.settings = samples, samples.agent.algorithm.settings
        steps = self.settings.horizon if samples.agent.state_size else 1
        width = samples.rows.shape[1]
        self._sequences = samples.rows.view(steps, -1, width)
        self._count = self._sequences.shape[1] // self.settings.minibatches
        self.rows = samples.rows.new_empty(steps * self._count, width)

    def sample(self, generator: torch.Generator) -> Iterator[None]:
        steps, count, width = self._sequences.shape
        for _ in range(self.settings.epochs):
            draws = torch.rand(count, generator=generator, device=self.rows.device)
            shuffled = draws.argsort(stable=True).split(self._count)
            for chosen in shuffled[: self.settings.minibatches]:
                torch.index_select(self._sequences, 1, chosen, out=self.rows.view(steps, -1, width))
                yield

    def unpack(self) -> Any:
        return self.samples.tuple_type(*self.rows.split(self.samples.widths, 1))

    def normalize(self, batch: Any) -> Any:
        if self.samples.keeps_raw_obs:
            return replaced(batch, obs=self.samples.agent.normalizer(batch.obs))
        return batch
