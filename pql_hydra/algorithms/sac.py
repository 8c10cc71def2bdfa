"""Soft Actor-Critic (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications")."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Literal, Union

import torch
from torch import Tensor, nn
from typing_extensions import Annotated

from pql_hydra.algorithms.categorical import HeadSettings, categorical_loss
from pql_hydra.core.algorithm import Algorithm, AlgorithmSettings, Loss, saturation
from pql_hydra.core.batch import Batch, value_metrics
from pql_hydra.core.parts import POLICY, VALUE, Part
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.actor_critic import MLPSACModel, is_categorical
from pql_hydra.optimizers.adam import Adam
from pql_hydra.settings import real


class EntropySettings(AlgorithmSettings):
    alpha: Annotated[Union[Literal["auto"], float], real(0, also=("auto",))] = "auto"
    initial_alpha: Annotated[float, real(0, above=True)] = 1.0
    alpha_lr: Annotated[float, real(0, above=True)] = 3e-4
    target_entropy_per_action: Annotated[float, real(-100, math.log(2))] = -1.0


class SACSettings(EntropySettings, HeadSettings):
    pass


class SACAlgorithm(Algorithm):
    Settings: ClassVar[type[EntropySettings]] = SACSettings
    model: MLPSACModel
    parts = {"log_alpha": Part(POLICY, (VALUE,), "policy_weights"), "alpha_optimizer": Part(POLICY)}

    def __init__(self, model: MLPSACModel, settings: Any = None) -> None:
        super().__init__(model, settings)
        self._categorical = is_categorical(self.settings)
        self.learns_alpha = self.settings.alpha == "auto"
        self.target_entropy = self.settings.target_entropy_per_action * model.spec.action_dim
        self.log_alpha = nn.Parameter(torch.tensor(math.log(self.settings.initial_alpha)))
        self.alpha_optimizer = Adam([self.log_alpha], self.settings.alpha_lr)

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> MLPSACModel:
        return MLPSACModel.from_settings(spec, cfg)

    def alpha(self) -> Tensor:
        """In units of a batch's rewards. A fixed one is scaled as `task.reward_scale=auto` scales
        them, so that entropy keeps the weight beside the task's reward that the user gave it."""
        if self.learns_alpha:
            return self.log_alpha.detach().exp()
        return torch.full_like(self.log_alpha, self.settings.alpha) * self.reward_factor

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.model.sample_actions(obs, noise)

    def value_loss(self, batch: Batch, noise: Tensor) -> Loss:
        """Equations 3 and 5."""
        with torch.no_grad():
            action, log_prob = self.model.policy.sample(batch.next_obs, noise)
        if self._categorical:
            bonus = -self.alpha() * log_prob
            return categorical_loss(self.model.critic, self.target_critic, batch, action, bonus)
        with torch.no_grad():
            next_q = self.target_critic(batch.next_obs, action).amin(0).squeeze(-1)
            target = batch.reward + batch.discount * (next_q - self.alpha() * log_prob)
        q = self.model.critic(batch.obs, batch.action).squeeze(-1)  # [critics, B]
        loss = 0.5 * (q - target).square().mean(1).sum()
        return loss, value_metrics(loss, q, target)

    def action_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B]: what the policy maximises."""
        return self.model.critic(obs, action).amin(0).squeeze(-1)

    def policy_loss(self, batch: Batch, noise: Tensor) -> Loss:
        """Equation 7 for the policy, plus equation 18 for the temperature."""
        action, log_prob = self.model.policy.sample(batch.obs, noise)
        loss = (self.alpha() * log_prob - self.action_value(batch.obs, action)).mean()
        entropy = -log_prob.detach().mean()
        metrics = {
            "policy/loss": loss,
            "policy/entropy": entropy,
            "policy/alpha": self.alpha() / (1.0 if self.learns_alpha else self.reward_factor),
            "policy/action_saturation": saturation(action),
        }
        if self.learns_alpha:
            metrics["policy/alpha_loss"] = self.log_alpha * (entropy - self.target_entropy)
            loss = loss + metrics["policy/alpha_loss"]
        return loss, metrics

    def policy_groups(self) -> list[tuple[Adam, list[Tensor]]]:
        groups = super().policy_groups()
        if self.learns_alpha:
            groups.append((self.alpha_optimizer, [self.log_alpha]))
        return groups
