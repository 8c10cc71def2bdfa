"""Which fast paths an algorithm gets. A subclass keeps them all until it brings code that they
could silently harm, and the run's start summary then says so."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import nn

from pql_hydra.config.schema import Config
from pql_hydra.core.algorithm import Algorithm
from pql_hydra.core.env import Env
from pql_hydra.networks.own_body import modules_outside_own_bodies
from pql_hydra.runtime.compiler import can_compile
from pql_hydra.runtime.hardware import has_bfloat16

TORCHS_OWN = (nn.Sequential, nn.GRUCell, nn.LSTMCell)  # which shipped networks use


class FastPaths(NamedTuple):
    mixed_precision: bool
    captures_actor: bool
    losses: dict[str, str]  # those that this run would have with shipped code, and why it has not


def fast_paths_of(config: Config, algorithm: Algorithm, env: Env) -> FastPaths:
    own_network, name, losses = _own_network(algorithm), type(algorithm).__name__, {}

    mixed_precision = config.mixed_precision and has_bfloat16(config.device)
    if mixed_precision and config.device == "cpu":
        mixed_precision = config.compile and can_compile("cpu")  # eager code loses it in casts
        if mixed_precision and own_network and not algorithm.supports_bfloat16:
            mixed_precision = False
            losses["no bfloat16"] = (
                f"{own_network} is your own code, so it learns in float32, which is slower. If "
                f"it does well under autocast, give {name} supports_bfloat16 = True"
            )

    own_acting = _own_acting(algorithm) or own_network
    captures_actor = not own_acting or algorithm.supports_capture
    if not captures_actor and config.cuda_graphs and env.capturable_with:
        losses["actor not captured"] = (
            f"{own_acting} is your own code, and a CUDA graph would freeze its Python values. If "
            f"none of them changes, give {name} supports_capture = True"
        )
    return FastPaths(mixed_precision, captures_actor, losses)


def _own_network(algorithm: Algorithm) -> str | None:
    """The first module in `algorithm` that is neither shipped nor part of an `algo.body`, which
    has been checked."""
    paths = {module: path for path, module in algorithm.named_modules()}
    for module in modules_outside_own_bodies(algorithm):
        if paths[module] and not _is_shipped(type(module)) and type(module) not in TORCHS_OWN:
            return f"{paths[module]} ({type(module).__name__})"
    return None


def _own_acting(algorithm: Algorithm) -> str | None:
    for name in ("explore", "predict"):
        if not _is_shipped(getattr(algorithm, name)):
            return f"{type(algorithm).__name__}.{name}"
    return None


def _is_shipped(code: Any) -> bool:
    return code.__module__.startswith("pql_hydra.")
