"""Off-policy reinforcement learning on thousands of parallel simulations.

Names are imported on first use, and importing this package never imports torch: Isaac Gym has
to be imported before it.
"""

from __future__ import annotations

from pql_hydra.cli.startup import exit_on_interrupt_if_command

exit_on_interrupt_if_command()  # before the imports that take time

import importlib  # noqa: E402
from typing import TYPE_CHECKING, Any  # noqa: E402

__version__ = "0.2.0"

# The public names, by module. Each stands again below, for type checkers and editors.
_EXPORTS = {
    "algorithms.categorical": ("HeadSettings", "categorical_loss"),
    "algorithms.registry": ("get_algorithm_spec",),
    "algorithms.sac": ("SACAlgorithm", "SACSettings"),
    "algorithms.tqc": ("tqc_loss",),
    "api": (
        "PPO",
        "SAC",
        "TD3",
        "TQC",
        "Student",
        "make_env",
        "train_ppo",
        "train_sac",
        "train_td3",
        "train_tqc",
    ),
    "core.agent": ("Agent",),
    "core.algorithm": (
        "ActorCritic",
        "Algorithm",
        "AlgorithmSettings",
        "Loss",
        "frozen_copy",
        "saturation",
    ),
    "core.batch": ("Batch", "value_metrics"),
    "core.env": ("Env", "Step"),
    "core.model": ("Model", "track"),
    "core.parts": ("Part",),
    "settings": ("one_of", "real", "whole_number"),
    "core.spec": ("EnvSpec",),
    "envs.backend": ("Backend",),
    "envs.rsl_rl": ("RslRlEnv",),
    "envs.settings": ("SimSettings",),
    "errors": ("InputError", "TrainingError"),
    "evaluate": ("evaluate_checkpoint", "record_episodes"),
    "networks.actor_critic": ("Critics", "MLPSACModel", "MLPTD3Model", "MLPTQCModel", "Policy"),
    "observations.layout": ("ObservationGroup", "ObservationLayout"),
    "optimizers.adam": ("Adam",),
    "tasks.base": ("MujocoTask", "Outcome", "Scene", "Task"),
    "tasks.legged.model_task": ("LeggedModelTask",),
    "tasks.legged.velocity": ("Velocity",),
    "tasks.robot.robot": ("Robot",),
    "tasks.robot.task": ("RobotTask",),
    "tasks.state": ("TermState",),
    "tasks.term_task": ("TermTask",),
    "tasks.terms": ("Curriculum", "Event", "Metric", "Observation", "Reward", "Termination"),
    "tasks.tracking.track": ("Track",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from pql_hydra.algorithms.categorical import HeadSettings as HeadSettings
    from pql_hydra.algorithms.categorical import categorical_loss as categorical_loss
    from pql_hydra.algorithms.registry import get_algorithm_spec as get_algorithm_spec
    from pql_hydra.algorithms.sac import SACAlgorithm as SACAlgorithm
    from pql_hydra.algorithms.sac import SACSettings as SACSettings
    from pql_hydra.algorithms.tqc import tqc_loss as tqc_loss
    from pql_hydra.api import PPO as PPO
    from pql_hydra.api import SAC as SAC
    from pql_hydra.api import TD3 as TD3
    from pql_hydra.api import TQC as TQC
    from pql_hydra.api import Student as Student
    from pql_hydra.api import make_env as make_env
    from pql_hydra.api import train_ppo as train_ppo
    from pql_hydra.api import train_sac as train_sac
    from pql_hydra.api import train_td3 as train_td3
    from pql_hydra.api import train_tqc as train_tqc
    from pql_hydra.core.agent import Agent as Agent
    from pql_hydra.core.algorithm import ActorCritic as ActorCritic
    from pql_hydra.core.algorithm import Algorithm as Algorithm
    from pql_hydra.core.algorithm import AlgorithmSettings as AlgorithmSettings
    from pql_hydra.core.algorithm import Loss as Loss
    from pql_hydra.core.algorithm import frozen_copy as frozen_copy
    from pql_hydra.core.algorithm import saturation as saturation
    from pql_hydra.core.batch import Batch as Batch
    from pql_hydra.core.batch import value_metrics as value_metrics
    from pql_hydra.core.env import Env as Env
    from pql_hydra.core.env import Step as Step
    from pql_hydra.core.model import Model as Model
    from pql_hydra.core.model import track as track
    from pql_hydra.core.parts import Part as Part
    from pql_hydra.core.spec import EnvSpec as EnvSpec
    from pql_hydra.envs.backend import Backend as Backend
    from pql_hydra.envs.rsl_rl import RslRlEnv as RslRlEnv
    from pql_hydra.envs.settings import SimSettings as SimSettings
    from pql_hydra.errors import InputError as InputError
    from pql_hydra.errors import TrainingError as TrainingError
    from pql_hydra.evaluate import evaluate_checkpoint as evaluate_checkpoint
    from pql_hydra.evaluate import record_episodes as record_episodes
    from pql_hydra.networks.actor_critic import Critics as Critics
    from pql_hydra.networks.actor_critic import MLPSACModel as MLPSACModel
    from pql_hydra.networks.actor_critic import MLPTD3Model as MLPTD3Model
    from pql_hydra.networks.actor_critic import MLPTQCModel as MLPTQCModel
    from pql_hydra.networks.actor_critic import Policy as Policy
    from pql_hydra.observations.layout import ObservationGroup as ObservationGroup
    from pql_hydra.observations.layout import ObservationLayout as ObservationLayout
    from pql_hydra.optimizers.adam import Adam as Adam
    from pql_hydra.settings import one_of as one_of
    from pql_hydra.settings import real as real
    from pql_hydra.settings import whole_number as whole_number
    from pql_hydra.tasks.base import MujocoTask as MujocoTask
    from pql_hydra.tasks.base import Outcome as Outcome
    from pql_hydra.tasks.base import Scene as Scene
    from pql_hydra.tasks.base import Task as Task
    from pql_hydra.tasks.legged.model_task import LeggedModelTask as LeggedModelTask
    from pql_hydra.tasks.legged.velocity import Velocity as Velocity
    from pql_hydra.tasks.robot.robot import Robot as Robot
    from pql_hydra.tasks.robot.task import RobotTask as RobotTask
    from pql_hydra.tasks.state import TermState as TermState
    from pql_hydra.tasks.term_task import TermTask as TermTask
    from pql_hydra.tasks.terms import Curriculum as Curriculum
    from pql_hydra.tasks.terms import Event as Event
    from pql_hydra.tasks.terms import Metric as Metric
    from pql_hydra.tasks.terms import Observation as Observation
    from pql_hydra.tasks.terms import Reward as Reward
    from pql_hydra.tasks.terms import Termination as Termination
    from pql_hydra.tasks.tracking.track import Track as Track
else:  # hidden from type checkers, which would take any misspelt name for an export
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
