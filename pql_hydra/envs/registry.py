"""Which simulator runs a task. Importing this imports no torch."""

from __future__ import annotations

import importlib
import logging
import sys
from typing import TYPE_CHECKING, Any

from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import import_target, installed, require

if TYPE_CHECKING:
    from pql_hydra.config.schema import SimSettings, TaskSettings

log = logging.getLogger(__name__)
GET_ISAAC = (
    "Download Isaac Gym Preview 4 from https://developer.nvidia.com/isaac-gym and install it with "
    "IsaacGymEnvs 1.5.1 under Python 3.8, as docs/simulators.md describes."
)


def uses_isaacgym(task: TaskSettings, sim: SimSettings) -> bool:
    if task.library != "isaacgym":
        return False
    return sim.name == "isaacgym" or (
        sim.name == "auto" and (installed("isaacgym") or not task.target)
    )


def import_isaacgym_first(task: TaskSettings, sim: SimSettings) -> None:
    """Isaac Gym refuses to load after torch, so this runs before anything imports torch."""
    if not uses_isaacgym(task, sim):
        return
    port = f" Or use sim=mujoco, which has a port of {task.name}." if task.target else ""
    for module in ("isaacgym", "isaacgymenvs"):
        if not installed(module):
            raise InputError(
                f"task={task.name} needs {module}, which is missing. {GET_ISAAC}{port}"
            )
    if "torch" in sys.modules and "isaacgym" not in sys.modules:
        raise InputError(
            f"Isaac Gym must be imported before torch: put `import isaacgym` first in your "
            f"program.{port}"
        )
    importlib.import_module("isaacgym")


def task_class(task: TaskSettings) -> Any:
    from pql_hydra.tasks.base import Task

    return import_target("task.target", str(task.target), Task)


def needs_mujoco(task: TaskSettings) -> bool:
    from pql_hydra.tasks.base import MujocoTask

    return issubclass(task_class(task), MujocoTask)


def select_simulator(task: TaskSettings, sim: SimSettings, device: str) -> str:
    """The `sim.name` to use, once it is known to be installed and to have the task."""
    if task.library is not None and not task.id:
        example = "HalfCheetah-v5" if task.library == "gym" else "BallBalance"
        raise InputError(f"task={task.name} needs task.id, such as task.id={example}.")
    for key in ("info_keys", "privileged_keys"):
        if getattr(task, key) and task.library != "gym":
            raise InputError(f"task.{key} applies to task=gym only, not to task={task.name}.")
    if uses_isaacgym(task, sim):
        return "isaacgym"
    if task.target and task.library != "gym" and task.id not in (None, task.name):
        raise InputError(
            f"task.id={task.id} does not apply to task={task.name}. "
            "Add task=gym for a Gymnasium id, or task=isaacgym."
        )
    if task.library == "gym" and sim.name in ("auto", "mujoco"):
        require("gymnasium", "gym")
        return sim.name  # the environment brings its own simulator
    if task.library is None and not task.target:
        raise InputError(f"task={task.name} needs task.target, such as my_package.robot:MyTask.")
    if sim.name == "isaacgym" or not task.target:
        allowed = {"gym": "auto", "isaacgym": "auto, isaacgym", None: "auto, mujoco, warp"}
        raise InputError(
            f"sim={sim.name} cannot run task={task.name}. Allowed: {allowed[task.library]}."
        )
    if not needs_mujoco(task):
        return "mujoco" if sim.name == "auto" else sim.name
    if not installed("mujoco"):
        other = f" {GET_ISAAC}" if task.library == "isaacgym" else ""
        raise InputError(
            f"task={task.name} needs MuJoCo 4.2, which needs Python 3.11 or later.{other}"
        )
    if sim.name == "warp":
        require("mujoco_warp", "warp")
    if sim.name != "auto":
        return sim.name
    if device != "cpu":
        if installed("mujoco_warp"):
            return "warp"
        log.warning('Physics runs on the CPU. To run it on the GPU: pip install ".[warp]"')
    return "mujoco"


def describe_simulator(task: TaskSettings, sim: SimSettings) -> str:
    if task.library == "gym":
        return f"Gymnasium ({task.vectorize})"
    if sim.name == "isaacgym":
        return "Isaac Gym"
    if not needs_mujoco(task):
        return "pure torch"
    return "MuJoCo Warp" if sim.name == "warp" else f"MuJoCo on {sim.threads} CPU threads"
