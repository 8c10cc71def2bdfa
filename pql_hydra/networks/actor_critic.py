"""The models of the shipped algorithms."""

from __future__ import annotations

from typing import Any, Sequence

import torch
from torch import Tensor
from typing_extensions import Self

from pql_hydra.core.algorithm import ActorCritic
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.critic import CriticEnsemble
from pql_hydra.networks.policies import DeterministicPolicy, GaussianPolicy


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
        *,
        activation: str = "relu",
        quiet_start: bool = False,
    ) -> None:
        style = activation, quiet_start
        policy = self.policy_class(spec, actor_hidden, *style)
        critic = CriticEnsemble(spec, critic_hidden, num_critics, num_quantiles, layer_norm, *style)
        super().__init__(spec, policy, critic)

    @classmethod
    def from_settings(cls, spec: EnvSpec, cfg: Any, num_quantiles: int = 1) -> Self:
        sizes = cfg.actor_hidden, cfg.critic_hidden, cfg.layer_norm, cfg.num_critics, num_quantiles
        return cls(spec, *sizes, activation=cfg.activation, quiet_start=cfg.quiet_start)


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
        **style: Any,
    ) -> None:
        super().__init__(
            spec, actor_hidden, critic_hidden, layer_norm, num_critics, num_quantiles, **style
        )

    def quantile_values(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B, num_critics, num_quantiles]."""
        return self.critic(obs, action).transpose(0, 1)
