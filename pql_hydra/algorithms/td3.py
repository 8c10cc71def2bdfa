"""TD3 (Fujimoto et al. 2018), exploring with the range of noise levels of Li et al. 2023.

The policy's delay is the topology's ratio of value updates to policy updates. To use this file
as a template, import the same names from `pql_hydra` itself.
"""

from __future__ import annotations

from typing import Any

import torch
from pydantic import model_validator
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.algorithms.categorical import HeadSettings, categorical_loss
from pql_hydra.core.algorithm import Algorithm, Loss, frozen_copy, saturation
from pql_hydra.core.batch import Batch, value_metrics
from pql_hydra.core.model import track
from pql_hydra.core.parts import Part
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.actor_critic import MLPTD3Model, Policy
from pql_hydra.settings import one_of, real


class TD3Settings(HeadSettings):
    target_noise: Annotated[float, real(0, 10)] = 0.2
    target_noise_clip: Annotated[float, real(0, 10)] = 0.5
    exploration_min: Annotated[float, real(0, 10)] = 0.1
    exploration_max: Annotated[float, real(0, 10)] = 0.1
    saturation_penalty: Annotated[float, real(0, 100)] = 0.0
    target_policy: bool = True
    policy_critic: Annotated[str, one_of("first", "min")] = "first"

    @model_validator(mode="after")
    def _ordered_noise(self) -> TD3Settings:
        if self.exploration_min > self.exploration_max:
            raise ValueError(
                f"algo.exploration_min={self.exploration_min}: must be at most "
                f"algo.exploration_max={self.exploration_max}."
            )
        return self


class TD3Algorithm(Algorithm):
    Settings = TD3Settings
    parts = {"target_policy": Part("policy_learner", ("value_learner",), "policy_weights")}

    def __init__(self, model: MLPTD3Model, settings: Any = None) -> None:
        super().__init__(model, settings)
        self._categorical = self.settings.critic_head == "categorical"
        self.target_policy = frozen_copy(model.policy)

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> MLPTD3Model:
        return MLPTD3Model.from_settings(spec, cfg)

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        low, high = self.settings.exploration_min, self.settings.exploration_max
        # Midpoints of equal shares of the range, so that a lone environment gets the middle.
        share = (torch.arange(len(obs), device=obs.device) + 0.5) / len(obs)
        sigma = low + (high - low) * share
        return (self.model.policy(obs) + sigma[:, None] * noise).clamp(-1, 1)

    def value_loss(self, batch: Batch, noise: Tensor) -> Loss:
        """Clipped double Q-learning with target smoothing (algorithm 1)."""
        with torch.no_grad():
            clip = self.settings.target_noise_clip
            smoothing = (self.settings.target_noise * noise).clamp(-clip, clip)
            action = (self.target_policy(batch.next_obs) + smoothing).clamp(-1, 1)
        if self._categorical:
            return categorical_loss(self.model.critic, self.target_critic, batch, action)
        with torch.no_grad():
            next_q = self.target_critic(batch.next_obs, action).amin(0).squeeze(-1)
            target = batch.reward + batch.discount * next_q
        q = self.model.critic(batch.obs, batch.action).squeeze(-1)  # [critics, B]
        loss = (q - target).square().mean(1).sum()
        return loss, value_metrics(loss, q, target)

    def policy_loss(self, batch: Batch, noise: Tensor) -> Loss:
        policy, weight = self.model.policy, self.settings.saturation_penalty
        penalty: Tensor | float = 0.0
        if weight and isinstance(policy, Policy):
            # Deep in tanh's flat ends no gradient comes back, and the policy stays there for good.
            outputs = policy.outputs(batch.obs)
            penalty = weight * (outputs.abs() - 1.5).clamp(min=0).square().mean()
            action = policy.head.action(outputs)
        else:
            action = policy(batch.obs)
        if self.settings.policy_critic == "first":
            q = self.model.critic(batch.obs, action, first_only=True)
        else:
            q = self.model.critic(batch.obs, action).amin(0)
        loss = -q.mean()
        return loss + penalty, {"policy/loss": loss, "policy/action_saturation": saturation(action)}

    def policy_step(self, loss: Tensor) -> None:
        super().policy_step(loss)
        tau = self.settings.tau if self.settings.target_policy else 1.0
        track(self.target_policy, self.model.policy, tau)
