"""Algorithms that learn from each rollout once, and keep no replay."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import Algorithm, Loss, Shapes, SharedSettings
from pql_hydra.core.model import StatefulPolicy
from pql_hydra.errors import InputError
from pql_hydra.settings import one_of, whole_number


class Rollout(NamedTuple):
    """T steps of N environments. Each field but the last starts [T, N]."""

    obs: Tensor
    action: Tensor  # as it was drawn, so perhaps beyond ±1
    reward: Tensor
    next_obs: Tensor  # at an episode's end, its true last observation
    terminated: Tensor
    truncated: Tensor
    valid: Tensor
    label: Tensor  # a teacher's action for `obs`. It has no columns without a teacher
    state: Any = None  # [N, state_size] of a policy with memory, before the first step

    def goes_on(self) -> Tensor:
        """[T, N]: whether the next step is of the same episode."""
        return self.valid & ~self.terminated & ~self.truncated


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


class MemorySettings(RolloutSettings):
    memory: Annotated[str, one_of("none", "gru", "lstm")] = "none"
    memory_size: Annotated[int, whole_number(1, 4096)] = 64

    def check(self, num_envs: int) -> None:
        super().check(num_envs)
        if self.memory != "none" and self.minibatches > num_envs:
            raise InputError(
                f"algo.minibatches={self.minibatches}: with algo.memory, a minibatch is of whole "
                f"environments, and num_envs={num_envs}."
            )


class OnPolicyAlgorithm(Algorithm):
    """`samples` turns a rollout into columns, and each of the `learner_roles` has a loss on
    minibatches of them. The learners run at once, so neither may read what the other writes."""

    def _prepare_critics(self, cfg: Any) -> None:
        pass

    def sum_over_processes(self, value: Tensor) -> Tensor:
        """For `samples` and `schedule`, which see one process's rollout. The engine replaces it."""
        return value

    def memory_columns(self, rollout: Rollout) -> dict[str, Tensor]:
        """The `state` and `goes_on` of samples, for `policy_inputs`. Empty without memory."""
        if not isinstance(self.model.policy, StatefulPolicy):
            return dict.fromkeys(("state", "goes_on"), rollout.obs[..., :0])
        state = rollout.state.expand(len(rollout.obs), -1, -1)
        return {"state": state, "goes_on": rollout.goes_on()[..., None].float()}

    def policy_inputs(self, batch: Any) -> Tensor:
        """`batch.obs`, or the features that memory makes of them, with gradients back to the
        rollout's start."""
        policy, steps = self.model.policy, self.settings.horizon
        if not isinstance(policy, StatefulPolicy):
            return batch.obs
        obs, state, goes_on = (
            x.unflatten(0, (steps, -1)) for x in (batch.obs, batch.state, batch.goes_on)
        )
        return policy.unroll(self.model.spec.policy_obs(obs), state[0], goes_on)[0].flatten(0, 1)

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
