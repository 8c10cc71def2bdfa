"""Algorithms that learn from each rollout once, and keep no replay."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, NamedTuple, Sequence

import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import Algorithm, Loss, SharedSettings
from pql_hydra.core.settings import whole_number
from pql_hydra.errors import InputError


class Rollout(NamedTuple):
    """T steps of N worlds. Each field starts [T, N]."""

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
    """`samples` turns a rollout into columns, and each of the `halves` has a loss on minibatches
    of them. The halves run at once, so neither may read what the other writes."""

    halves: ClassVar[tuple[str, ...]] = ("value", "policy")

    def _prepare_critics(self, cfg: Any) -> None:
        pass

    def samples(self, rollout: Rollout) -> Sequence[Tensor]:
        """Each is [T, N, width]. Observations are normalised, and rewards scaled."""
        raise NotImplementedError

    def value_loss(self, *columns: Any) -> Loss:
        raise NotImplementedError

    def policy_loss(self, *columns: Any) -> Loss:
        raise NotImplementedError

    def start_gently(self) -> None:
        """The weights have come from another run."""

    def budget_behind_rates(self, updates: int) -> float:
        """The `budget_used` at which `schedule(updates)` gave the learning rates their values."""
        fall = 1 - self.settings.lr_final_scale
        if self.settings.lr_decay_updates != "auto" or not fall:
            return 0.0
        if hasattr(self, "critic_optimizer"):  # the policy's rate may follow something else
            share = float(self.critic_optimizer.lr) / self.critic_optimizer.base_lr
        else:
            share = float(self.policy_optimizer.lr) / self.policy_optimizer.base_lr
            share /= self._fine_tuning_share(updates)
        # Rounded down, so that float32's error cannot put it ahead of a budget that is unchanged.
        return max(0.0, min(1.0, (1 - share / self._halving_share(updates) - 1e-6) / fall))

    @torch.enable_grad()
    def update(self, batch: Any) -> dict[str, float]:
        """One step of each half on a whole Rollout."""
        with torch.no_grad():
            columns, metrics = [x.flatten(0, 1) for x in self.samples(batch)], {}
        for half in self.halves:
            loss, more = getattr(self, f"{half}_loss")(*columns)
            getattr(self, f"{half}_step")(loss)
            metrics.update(more)
        return {name: float(x.detach()) for name, x in metrics.items()}


def valid_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean over the rows that are transitions. Both are [..., 1]."""
    return (values * valid).sum() / valid.sum().clamp(min=1)
