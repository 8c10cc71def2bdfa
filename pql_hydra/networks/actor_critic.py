"""The models of the shipped algorithms. Each network is a body under a head."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import torch
from torch import Tensor, nn
from typing_extensions import Self

from pql_hydra.core.algorithm import ActorCritic
from pql_hydra.core.model import Model
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.bodies import critic_bodies, policy_body
from pql_hydra.networks.heads import ActionHead, CategoricalHead, GaussianHead, ValueHead


def is_categorical(cfg: Any) -> bool:
    """Not for use in a loss: torch 2.4 cannot trace it."""
    return getattr(cfg, "critic_head", None) == "categorical"


class Policy(Model):
    """Calling it gives the deterministic action. It never sees the privileged columns."""

    def __init__(self, obs_dim: int, body: nn.Sequential, head: ActionHead) -> None:
        super().__init__()
        self.obs_dim = obs_dim
        self.net: Any = nn.Sequential(*body, head)

    @property
    def head(self) -> Any:
        return self.net[-1]

    def forward(self, obs: Tensor) -> Tensor:
        return self.head.action(self.outputs(obs))

    def outputs(self, obs: Tensor) -> Tensor:
        return self.net(obs[..., : self.obs_dim])

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, action_dim] and their log-probabilities [B], under a Gaussian head."""
        return self.head.sample(self.outputs(obs), noise)


class Critics(Model):
    """An ensemble. `body` maps [M, B, inputs] to [M, B, width], for its first M members."""

    def __init__(self, body: nn.Module, head: ValueHead) -> None:
        super().__init__()
        self.hidden = body
        self.head = head
        self.members = len(head.weight)

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        """[members, B, outputs], in float32 even under mixed precision."""
        return self.head(self.features(obs, action, first_only))

    def features(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        x = torch.cat([obs, action], -1).expand(1 if first_only else self.members, -1, -1)
        return self.hidden(x)


class MLPModel(ActorCritic):
    policy_head: type[ActionHead]
    policy: Policy
    default_quantiles = 1

    def __init__(
        self,
        spec: EnvSpec,
        actor_hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] = (256, 256),
        layer_norm: bool = False,
        num_critics: int = 2,
        num_quantiles: int | None = None,
        *,
        body: str = "mlp",
        activation: str = "relu",
        quiet_start: bool = False,
        value_head: Callable[[int, int, int, bool], ValueHead] = ValueHead,
    ) -> None:
        policy = Policy(
            spec.obs_dim,
            policy_body(body, spec.obs_dim, actor_hidden, activation),
            self.policy_head([spec.obs_dim, *actor_hidden][-1], spec.action_dim, quiet_start),
        )
        inputs, outputs = spec.critic_dim + spec.action_dim, num_quantiles or self.default_quantiles
        critic = Critics(
            critic_bodies(body, num_critics, inputs, critic_hidden, activation, layer_norm),
            value_head(num_critics, [inputs, *critic_hidden][-1], outputs, quiet_start),
        )
        super().__init__(spec, policy, critic)

    @classmethod
    def from_settings(cls, spec: EnvSpec, cfg: Any, num_quantiles: int = 1) -> Self:
        """The model that the `algo.*` keys in `cfg` describe."""
        keys = {"body": cfg.body, "activation": cfg.activation, "quiet_start": cfg.quiet_start}
        if is_categorical(cfg):
            keys["value_head"] = functools.partial(CategoricalHead, limit=cfg.largest_value)
            num_quantiles = cfg.num_atoms
        sizes = cfg.actor_hidden, cfg.critic_hidden, cfg.layer_norm, cfg.num_critics, num_quantiles
        return cls(spec, *sizes, **keys)


class MLPTD3Model(MLPModel):
    policy_head = ActionHead


class MLPSACModel(MLPModel):
    policy_head = GaussianHead

    def sample_actions(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Sampled actions in [-1, 1], [B, action_dim]."""
        if noise is None:
            noise = torch.randn(len(obs), self.spec.action_dim, device=obs.device)
        return self.policy.sample(obs, noise)[0]


class MLPTQCModel(MLPSACModel):
    default_quantiles = 25

    def quantile_values(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B, num_critics, num_quantiles]."""
        return self.critic(obs, action).transpose(0, 1)
