"""Algorithms that learn from each rollout once, and keep no replay."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import Algorithm, Loss, Shapes, SharedSettings
from pql_hydra.errors import InputError
from pql_hydra.settings import whole_number


class Rollout(NamedTuple):
    """T steps of N environments. Each field starts [T, N]."""

    obs: Tensor
    action: Tensor  # as it was drawn, so perhaps beyond ±1
    reward: Tensor
    next_obs: Tensor  # at an episode's end, its true last observation
    terminated: Tensor
    truncated: Tensor
    valid: Tensor
    label: Tensor  # a teacher's action for `obs`. It has no columns without a teacher


class RolloutSettings(SharedSettings):
    engine: Literal["on_policy"] = "on_policy"
    horizon: Annotated[int, whole_number(1, 10_000)] = 24
    epochs: Annotated[int, whole_number(1, 100)] = 5
    minibatches: Annotated[int, whole_number(1, 1000)] = 4

    def check(self, num_envs: int) -> None:
        if self.minibatches > num_envs * self.horizon:
            raise InputError(
                f"algo.minibatches={self.minibatches}: a rollout has only "
                f"{num_envs * self.horizon} steps (num_envs x algo.horizon)."
            )


class OnPolicyAlgorithm(Algorithm):
    """`samples` turns a rollout into columns, and each of the `learner_roles` has a loss on
    minibatches of them. The learners run at once, so neither may read what the other writes."""

    def _prepare_critics(self, cfg: Any) -> None:
        pass

    def samples(self, rollout: Rollout) -> Any:
        """A named tuple of [T, N, width] tensors, in which `obs` is the first columns of
        `rollout.obs`. Observations are normalised, and rewards scaled."""
        raise NotImplementedError

    def value_draws(self, batch_size: int) -> Shapes:
        return []

    def policy_draws(self, batch_size: int) -> Shapes:
        return []

    def value_loss(self, batch: Any, *draws: Tensor) -> Loss:
        """`batch` is such a tuple, of [B, width] tensors."""
        raise NotImplementedError

    def policy_loss(self, batch: Any, *draws: Tensor) -> Loss:
        raise NotImplementedError

    def start_gently(self) -> None:
        """The weights have come from another run."""

    def update(self, batch: Any) -> dict[str, float]:
        """One step of each learner on a full Rollout."""
        with torch.no_grad():
            samples = self.samples(batch)
        return self._step_each_learner(type(samples)(*(x.flatten(0, 1) for x in samples)))


def valid_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean over the rows that are transitions. Both are [..., 1]."""
    return (values * valid).sum() / valid.sum().clamp(min=1)
