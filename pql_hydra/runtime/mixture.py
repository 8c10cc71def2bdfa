"""What demonstrations and hindsight add to the engine that has replay. With neither, nothing."""

from __future__ import annotations

from typing import Any, Mapping

import torch
from torch import Tensor

from pql_hydra.buffers.demonstrations import Demonstrations
from pql_hydra.buffers.episode_ring import EpisodeRing
from pql_hydra.buffers.goals import Goals
from pql_hydra.buffers.ring import Ring
from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env
from pql_hydra.runtime.batches import ReplayBatches
from pql_hydra.runtime.mixed_batches import DemonstratedShare, HindsightShare, MixedBatches, Share
from pql_hydra.runtime.mixed_recorder import MixedRecorder
from pql_hydra.runtime.recorders import TransitionRecorder
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.statistics import Statistics


class Mixture:
    """With `goals`, both learners must be on one device."""

    def __init__(
        self,
        demos: Demonstrations | None,
        goals: Goals | None,
        capacity: int,
        num_envs: int,
        batch_size: int,
    ) -> None:
        self.demos, self.goals, self.capacity, self.num_envs = demos, goals, capacity, num_envs
        self.batch_size = batch_size
        self.episodes: EpisodeRing | None = None
        self._demos_on: dict[torch.device, Demonstrations] = {}

    def recorder(
        self, agent: Agent, env: Env, steps: int, statistics: Statistics, obs: Tensor
    ) -> TransitionRecorder:
        if self.demos is None and self.goals is None:
            return TransitionRecorder(agent, env, steps, statistics)
        return MixedRecorder(agent, env, steps, statistics, obs, self.demos, self.goals)

    def batches(
        self, ring: Ring, agent: Agent, reward_scale: RewardScale, updates: int
    ) -> ReplayBatches:
        settings, device = agent.algorithm.settings, ring.rows.device
        shares: list[Share] = []
        left = self.batch_size
        if self.demos is not None:
            if device not in self._demos_on:
                self._demos_on[device] = self.demos.to(device)
            count = max(1, round(settings.demo_share * self.batch_size))
            shares.append(DemonstratedShare(agent, count, self._demos_on[device]))
            left -= count
        if self.goals is not None:
            if self.episodes is None:
                self.episodes = EpisodeRing(
                    self.capacity, self.num_envs, ring.rows.shape[1], device
                )
            count = min(left, max(1, round(settings.hindsight * self.batch_size)))
            shares.append(HindsightShare(agent, count, self.episodes, self.goals))
        if not shares:
            return ReplayBatches(ring, agent, reward_scale, updates, self.batch_size)
        return MixedBatches(ring, agent, reward_scale, updates, self.batch_size, shares)

    def commit(self, staged: TransitionRecorder) -> None:
        if self.episodes is not None and isinstance(staged, MixedRecorder):
            self.episodes.add(staged.steps, staged.step_valid, staged.starts)

    def state_dict(self) -> dict[str, Any]:
        """What is saved with replay."""
        return {} if self.episodes is None else {"episode_ring": self.episodes.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.episodes is not None:
            self.episodes.load_state_dict(state["episode_ring"])
