"""`algo.body=package.module:Class`: a user's module, as one network or as an ensemble."""

from __future__ import annotations

from typing import Iterator, Sequence

import torch
from torch import Tensor, nn

from pql_hydra.imports import import_target
from pql_hydra.networks.activations import Activation


class OwnBody(nn.Module):
    """Gives the user's module only contiguous [B, inputs] tensors."""

    def __init__(self, target: str, inputs: int, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self.body_name, self.activation_name = target, activation  # which a saved model records
        body_class = import_target("algo.body", target, nn.Module)
        self.module = body_class(inputs, list(hidden), Activation(activation))
        for param in self.parameters():  # fused Adam walks raw memory
            param.data = param.data.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        features = self.module(x.reshape(-1, x.shape[-1]).contiguous())
        return features.reshape(*x.shape[:-1], features.shape[-1])


def modules_outside_own_bodies(module: nn.Module) -> Iterator[nn.Module]:
    """All below `module` but the insides of users' bodies, which have passed `check_body`."""
    if not isinstance(module, OwnBody):
        for child in module.children():
            yield child
            yield from modules_outside_own_bodies(child)


class Ensemble(nn.ModuleList):
    """Independent networks, run one after another. Unlike `vmap` over stacked weights, that suits
    any module, and leaves each parameter the shape that SOAP should see."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([member(rows) for member, rows in zip(self, x.unbind())])
