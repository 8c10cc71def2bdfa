"""How the actor's steps reach the normaliser and the reward scale."""

from __future__ import annotations

import copy
from typing import Protocol

import torch

from pql_hydra.observations.normalizer import Normalizer
from pql_hydra.runtime.reward_scale import RewardScale


class Channel(Protocol):
    """The actor's line to the actors of the run's other processes."""

    def sum(self, own: torch.Tensor) -> torch.Tensor: ...

    def gather(self, own: torch.Tensor) -> torch.Tensor: ...


class Statistics:
    """Update `normalizer` and `reward_scale`, and then call `combine`.

    In a run of one process they are the real ones. With a `channel` they hold only what is new
    here, and `combine` gives the real ones what is new in all processes.
    """

    def __init__(
        self, normalizer: Normalizer, reward_scale: RewardScale, channel: Channel | None = None
    ) -> None:
        self._real, self._channel = (normalizer, reward_scale), channel
        self.normalizer, self.reward_scale = self._real
        if channel is not None:
            self.normalizer, self.reward_scale = copy.deepcopy(self._real)
            self._forget()

    def combine(self) -> None:
        if self._channel is None:
            return
        new = self._new()
        gathered = self._channel.gather(torch.cat([x.flatten() for x in new]))
        rows, means, variances, rewards, squares = gathered.split([x.numel() for x in new], 1)
        shares = rows / rows.sum().clamp(min=1e-9)
        mean = (shares * means).sum(0)
        variance = (shares * (variances + (means - mean).square())).sum(0)
        normalizer, reward_scale = self._real
        normalizer.merge(rows.sum(), mean, variance)
        reward_scale.merge(rewards.sum(), squares.sum())
        self._forget()

    def _new(self) -> list[torch.Tensor]:
        seen, paid = self.normalizer, self.reward_scale
        return [seen.count, seen.running_mean, seen.running_var, paid.count, paid.squares]

    def _forget(self) -> None:
        for tensor in self._new():
            tensor.zero_()
