"""Algorithms by name. Their code, and so torch, is imported on first use."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Mapping

from pql_hydra.errors import InputError, suggest
from pql_hydra.imports import import_target

if TYPE_CHECKING:
    from pql_hydra.core.algorithm import Algorithm
    from pql_hydra.core.spec import EnvSpec


@dataclass(frozen=True)
class AlgorithmSpec:
    name: str
    target: str
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def algorithm_class(self) -> type[Algorithm]:
        from pql_hydra.core.algorithm import Algorithm

        return import_target("algo.target", self.target, Algorithm)

    def settings(self, values: Mapping[str, Any]) -> Any:
        return self.algorithm_class.Settings.parse({**self.defaults, **values}, prefix="algo.")

    def build(self, env_spec: EnvSpec, **values: Any) -> Algorithm:
        """A new algorithm with a new model. `values` are `algo.*` keys."""
        settings, cls = self.settings({"name": self.name, **values}), self.algorithm_class
        settings = settings.for_task(env_spec)
        return cls(cls.build_model(env_spec, settings), settings)


_PQL_PAPER = {
    "tau": 0.05,
    "n_step": 3,
    "actor_lr": 5e-4,
    "critic_lr": 5e-4,
    "max_grad_norm": 0.5,
    "target_noise": 0.8,
    "target_noise_clip": 0.2,
    "target_policy": False,
    "exploration_min": 0.05,
    "exploration_max": 0.8,
    "policy_critic": "min",
    "optimizer": "adam",
    "lr_halving_updates": None,
    "saturation_penalty": 0.01,
}
_SPECS = {
    "sac": AlgorithmSpec("sac", "pql_hydra.algorithms.sac:SACAlgorithm"),
    "td3": AlgorithmSpec("td3", "pql_hydra.algorithms.td3:TD3Algorithm"),
    "tqc": AlgorithmSpec("tqc", "pql_hydra.algorithms.tqc:TQCAlgorithm"),
    "ddpg": AlgorithmSpec("ddpg", "pql_hydra.algorithms.td3:TD3Algorithm", _PQL_PAPER),
    "ppo": AlgorithmSpec("ppo", "pql_hydra.algorithms.ppo:PPOAlgorithm"),
    "distill": AlgorithmSpec("distill", "pql_hydra.algorithms.distill:DistillAlgorithm"),
}
SHIPPED_NAMES = tuple(_SPECS)


def get_algorithm_spec(name: str) -> AlgorithmSpec:
    """The shipped algorithm called `name`, in any letter case."""
    if name.lower() not in _SPECS:
        raise InputError(f"Unknown algorithm {name}. {suggest(name, _SPECS)}")
    return _SPECS[name.lower()]


def spec_of(algo: Mapping[str, Any]) -> AlgorithmSpec:
    """The algorithm that an `algo` config group names: the user's own if it has a `target`."""
    name = str(algo.get("name", ""))
    return AlgorithmSpec(name, algo["target"]) if algo.get("target") else get_algorithm_spec(name)


def shipped_base(cls: type) -> str | None:
    """The name of the nearest shipped algorithm that `cls` is, or derives from."""
    for ancestor in cls.__mro__:
        for spec in _SPECS.values():
            if spec.target == f"{ancestor.__module__}:{ancestor.__qualname__}":
                return spec.name
    return None
