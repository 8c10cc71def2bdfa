"""The models of the shipped algorithms."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor

from pql_hydra.core.algorithm import ActorCritic
from pql_hydra.core.spec import EnvSpec
from pql_hydra.models.critic import CriticEnsemble
from pql_hydra.models.policies import DeterministicPolicy, GaussianPolicy


class MLPModel(ActorCritic):
    policy_class: type[DeterministicPolicy]

    def __init__(
        self,
        spec: EnvSpec,
        actor_hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] = (256, 256),
        layer_norm: bool = False,
        num_critics: int = 2,
        num_quantiles: int = 1,
    ) -> None:
        policy = self.policy_class(spec, actor_hidden)
        critic = CriticEnsemble(spec, critic_hidden, num_critics, num_quantiles, layer_norm)
        super().__init__(spec, policy, critic)


class MLPTD3Model(MLPModel):
    policy_class = DeterministicPolicy


class MLPSACModel(MLPModel):
    policy_class = GaussianPolicy
    policy: GaussianPolicy

    def sample_actions(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Sampled actions in [-1, 1], [B, action_dim]."""
        if noise is None:
            noise = torch.randn(len(obs), self.spec.action_dim, device=obs.device)
        return self.policy.sample(obs, noise)[0]


class MLPTQCModel(MLPSACModel):
    def __init__(
        self,
        spec: EnvSpec,
        actor_hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] = (256, 256),
        layer_norm: bool = False,
        num_critics: int = 2,
        num_quantiles: int = 25,
    ) -> None:
        super().__init__(spec, actor_hidden, critic_hidden, layer_norm, num_critics, num_quantiles)

    def quantile_values(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B, num_critics, num_quantiles]."""
        return self.critic(obs, action).transpose(0, 1)
