"""An ensemble of critics, evaluated together."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn

from pql_hydra.core.model import Model
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.activations import Activation
from pql_hydra.networks.mlp import StackedLinear, head, quieten, standardize


class CriticEnsemble(Model):
    def __init__(
        self,
        spec: EnvSpec,
        hidden: Sequence[int],
        members: int,
        outputs: int,
        layer_norm: bool,
        activation: str = "relu",
        quiet_start: bool = False,
    ) -> None:
        super().__init__()
        self.members, self.layer_norm = members, layer_norm
        sizes = [spec.critic_dim + spec.action_dim, *hidden]
        self.hidden = nn.ModuleList(StackedLinear(members, a, b) for a, b in zip(sizes, sizes[1:]))
        self.head = StackedLinear(members, sizes[-1], outputs)
        self.activation = Activation(activation)
        if quiet_start:
            quieten(self.head)

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        """[members, B, outputs], in float32 even under mixed precision."""
        x = torch.cat([obs, action], -1).expand(1 if first_only else self.members, -1, -1)
        for layer in self.hidden:
            x = layer(x)
            x = self.activation(standardize(x) if self.layer_norm else x)
        return head(x, *self.head.first(len(x)))
