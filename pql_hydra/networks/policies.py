"""Policies. Calling one gives its deterministic action in [-1, 1]."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor, nn

from pql_hydra.core.model import Model
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.mlp import head, mlp, quieten

LOG_STD_RANGE = (-20.0, 2.0)
QUIET_LOG_STD = -1.0


class DeterministicPolicy(Model):
    outputs_per_action = 1

    def __init__(
        self,
        spec: EnvSpec,
        hidden: Sequence[int],
        activation: str = "relu",
        quiet_start: bool = False,
    ) -> None:
        super().__init__()
        self.obs_dim, self.action_dim = spec.obs_dim, spec.action_dim
        self.net = mlp(spec.obs_dim, hidden, self.outputs_per_action * spec.action_dim, activation)
        if quiet_start:
            quieten(self.net[-1])
            self.net[-1].get_parameter("bias").data[spec.action_dim :] += QUIET_LOG_STD

    def outputs(self, obs: Tensor) -> Tensor:
        x = obs[..., : self.obs_dim]  # never the privileged columns
        *body, last = self.net
        for layer in body:
            x = layer(x)
        assert isinstance(last, nn.Linear)
        return head(x, last.weight.T, last.bias)

    def forward(self, obs: Tensor) -> Tensor:
        return torch.tanh(self.outputs(obs)[..., : self.action_dim])


class GaussianPolicy(DeterministicPolicy):
    """A diagonal Gaussian squashed by tanh (Haarnoja et al. 2018, appendix C)."""

    outputs_per_action = 2

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, action_dim] and their log-probabilities [B]."""
        mean, log_std = self.outputs(obs).chunk(2, -1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        action = torch.tanh(mean + log_std.exp() * noise)
        gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        return action, (gaussian - torch.log(1 - action.square() + 1e-6)).sum(-1)
