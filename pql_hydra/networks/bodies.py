"""The hidden layers that `algo.body` names: `mlp`, `residual` or `package.module:Class`."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from torch import nn

from pql_hydra.core.model import hidden_layer_keys
from pql_hydra.errors import InputError
from pql_hydra.networks import mlp, residual
from pql_hydra.networks.body_checks import check_body
from pql_hydra.networks.own_body import Ensemble, OwnBody


def policy_body(name: str, inputs: int, hidden: Sequence[int], activation: str) -> nn.Sequential:
    """[..., inputs] to [..., hidden[-1]]."""
    if name == "mlp":
        return mlp.mlp(inputs, hidden, activation)
    if name == "residual":
        return nn.Sequential(residual.ResidualBody(inputs, hidden, activation))
    check_body(name, inputs, hidden, activation)
    return nn.Sequential(OwnBody(name, inputs, hidden, activation))


def critic_bodies(
    name: str, members: int, inputs: int, hidden: Sequence[int], activation: str, layer_norm: bool
) -> nn.Module:
    """[M, B, inputs] to [M, B, hidden[-1]]. With a smaller M, only the first members run."""
    if name == "mlp":
        return mlp.StackedMLP(members, inputs, hidden, activation, layer_norm)
    if name == "residual":
        return residual.ResidualBody(inputs, hidden, activation, members)
    check_body(name, inputs, hidden, activation)
    return Ensemble(OwnBody(name, inputs, hidden, activation) for _ in range(members))


def require_body(model: nn.Module, name: str) -> None:
    """Refuse a key that an algorithm of the user's own would ignore."""
    if name != "mlp" and hidden_layer_keys(model)["body"] != name:
        raise InputError(
            f"algo.body={name}: this algorithm's build_model does not use it. Give the model "
            "body=settings.body, or leave the key out."
        )


class BodySize(NamedTuple):
    weights: int
    widths: list[int]  # of what each layer gives for one sample


def body_size(name: str, inputs: int, hidden: Sequence[int]) -> BodySize:
    """Of one network. A shipped body is not built to find it, as it may be too large."""
    if name in ("mlp", "residual"):
        sizes = (mlp if name == "mlp" else residual).layer_sizes(inputs, hidden)
        return BodySize(sum(a * b for a, b in sizes), [outputs for _, outputs in sizes])
    params = list(check_body(name, inputs, hidden, "relu").parameters())
    widths = [len(param) for param in params if param.dim() > 1]  # as in nn.Linear
    return BodySize(sum(param.numel() for param in params), widths or [hidden[-1]])
