"""Off-policy reinforcement learning on thousands of parallel simulations.

Names are imported on first use, and importing this package never imports torch: Isaac Gym has
to be imported before it.
"""

from __future__ import annotations

from pql_hydra.cli.startup import exit_on_interrupt_if_command

exit_on_interrupt_if_command()  # before the imports that take time

import importlib  # noqa: E402
from typing import Any  # noqa: E402

__version__ = "0.2.0"

_EXPORTS = {
    "api": (
        *("PPO", "SAC", "Student", "TD3", "TQC"),
        *("train_ppo", "train_sac", "train_td3", "train_tqc", "make_env"),
    ),
    "envs.rsl_rl": ("RslRlEnv",),
    "evaluate": ("evaluate_checkpoint",),
    "algorithms.registry": ("get_algorithm_spec",),
    "algorithms.tqc": ("tqc_loss",),
    "core.agent": ("Agent",),
    "core.algorithm": ("ActorCritic", "Algorithm", "AlgorithmSettings"),
    "core.batch": ("Batch",),
    "core.env": ("Env", "Step"),
    "core.parts": ("Part",),
    "envs.backend": ("Backend",),
    "errors": ("InputError", "TrainingError"),
    "core.model": ("Model",),
    "core.spec": ("EnvSpec",),
    "networks.actor_critic": ("MLPSACModel", "MLPTD3Model", "MLPTQCModel"),
    "tasks.base": ("MujocoTask", "Outcome", "Scene", "Task"),
    "tasks.terms": ("Curriculum", "Event", "Metric", "Observation", "Reward", "Termination"),
    "tasks.term_task": ("TermTask",),
    "tasks.legged.velocity": ("Velocity",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
