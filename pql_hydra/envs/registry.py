"""The shipped simulators, and which one runs a task. Importing this imports no torch."""

from __future__ import annotations

import functools
import importlib.metadata
import inspect
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

from pql_hydra.core.env import Env
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.settings import SimSettings, TaskSettings
from pql_hydra.errors import InputError
from pql_hydra.imports import import_target, installed
from pql_hydra.tasks.revision import building_at

log = logging.getLogger(__name__)
GET_ISAAC = (
    "Download Isaac Gym Preview 4 from https://developer.nvidia.com/isaac-gym and install it with "
    "IsaacGymEnvs 1.5.1 under Python 3.8, as docs/simulators.md describes."
)
OLDEST_MUJOCO = (4, 2)  # for our own tasks. mjlab and Gymnasium take older ones


def mujoco_problem() -> str | None:
    """Why our own MuJoCo tasks cannot run here and what to do, as the end of a sentence."""
    try:
        found = importlib.metadata.version("mujoco")
    except importlib.metadata.PackageNotFoundError:
        found = ""
    if tuple(map(int, re.findall(r"\d+", found)[:2])) >= OLDEST_MUJOCO:
        return None
    wanted = ".".join(map(str, OLDEST_MUJOCO))
    if sys.version_info < (3, 11):
        return f"needs MuJoCo {wanted}, so Python 3.11 or later."
    problem = f"needs MuJoCo {wanted}, and this environment has {found or 'none'}."
    if installed("mjlab"):
        return (
            f"{problem} mjlab pins that, so make another. In the pql_hydra checkout, run: "
            "python -m venv .venv && .venv/bin/pip install ."
        )
    warp = f' "mujoco-warp>={wanted}"' if installed("mujoco_warp") else ""
    return f'{problem} Run: pip install "mujoco>={wanted}"{warp}'


class Shipped(Backend):
    example_id = ""  # if it has a library of tasks, which goes by its own name

    @classmethod
    def has(cls, task: TaskSettings) -> bool:
        return task.library == cls.name

    @classmethod
    def status(cls) -> str:
        return "installed"

    def is_preferred(self, device: str) -> bool:
        return all(map(installed, self.import_first))

    def prepare(self, for_this_process: bool = True) -> None:
        if self.example_id and not self.task.id:
            raise InputError(f"task={self.task.name} needs task.id, such as {self.example_id}.")
        if self.example_id and not self.task.randomize:
            raise InputError(
                f"task.randomize=false cannot reach into sim={self.name}. Give the environment's "
                "own setting under task.kwargs."
            )
        super().prepare(for_this_process)


class IsaacGym(Shipped):
    name, example_id = "isaacgym", "BallBalance"
    requires = {"isaacgym": GET_ISAAC, "isaacgymenvs": GET_ISAAC}
    import_first = ("isaacgym",)
    one_per_process = default_stream = True

    @classmethod
    def status(cls) -> str:
        return f"installed. It needs {sys.base_prefix}/lib on LD_LIBRARY_PATH, and fails on an H100"

    def make(self, num_envs: int, device: str) -> Env:
        from pql_hydra.envs.isaacgym import IsaacGymEnv

        return IsaacGymEnv(self.task, num_envs, device, self.evaluating)

    def describe(self) -> str:
        return "Isaac Gym"

    def cannot(self, reason: str) -> InputError:
        if self.task.target:
            reason += " Or use sim=mujoco, which has a port."
        return InputError(reason)


class IsaacLab(Shipped):
    name = "isaaclab"
    example_id = "IsaacContrib-Velocity-Flat-UnitreeGo1 (2.x: Isaac-Velocity-Flat-Unitree-Go1-v0)"
    requires = dict.fromkeys(
        ("isaaclab", "isaaclab_tasks"), "Install pql_hydra into Isaac Lab's own environment."
    )
    one_per_process = default_stream = True

    def make(self, num_envs: int, device: str) -> Env:
        from pql_hydra.envs.isaaclab import IsaacLabEnv

        return IsaacLabEnv(self.task, num_envs, device, self.evaluating)

    def describe(self) -> str:
        return "Isaac Lab"


class Mjlab(Shipped):
    name, example_id = "mjlab", "Mjlab-Velocity-Flat-Unitree-Go1"
    requires = {"mjlab": 'In an environment of its own, run: pip install ".[mjlab]"'}
    default_stream = True

    def make(self, num_envs: int, device: str) -> Env:
        from pql_hydra.envs.mjlab import MjlabEnv

        return MjlabEnv(self.task, num_envs, device, self.evaluating)


class Gymnasium(Shipped):
    name, example_id = "gym", "HalfCheetah-v5"
    requires = {"gymnasium": 'In the pql_hydra checkout, run: pip install ".[gym]"'}
    draws, family = True, "gym"

    def make(self, num_envs: int, device: str) -> Env:
        from pql_hydra.envs.gymnasium import GymEnv

        return GymEnv(self.task, num_envs)

    def make_drawn(self) -> Env:
        kwargs = {**self.task.kwargs, "render_mode": "rgb_array"}
        self.task = self.task.model_copy(update={"kwargs": kwargs, "vectorize": "sync"})
        return super().make_drawn()

    def handover(self) -> bytes:
        """The id's registration, which may have been made in the user's script."""
        import cloudpickle

        from pql_hydra.envs.gymnasium import find_spec, register

        if ":" in str(self.task.id):
            return b""
        return cloudpickle.dumps(functools.partial(register, find_spec(str(self.task.id))))

    def check(self, device: str) -> None:
        pass

    def describe(self) -> str:
        return f"Gymnasium ({self.task.vectorize})"


class Mujoco(Shipped):
    """Runs the class that `task.target` names, with physics if that is a MujocoTask."""

    name, family, draws = "mujoco", "mujoco", True

    @classmethod
    def has(cls, task: TaskSettings) -> bool:
        return bool(task.target) and not Gymnasium.has(task)

    @classmethod
    def status(cls) -> str:
        problem = mujoco_problem()
        return f"missing. It {problem}" if problem else "installed"

    @property
    def task_class(self) -> Any:
        from pql_hydra.tasks.base import Task

        return import_target("task.target", str(self.task.target), Task)

    @property
    def has_physics(self) -> bool:
        from pql_hydra.tasks.base import MujocoTask

        return issubclass(self.task_class, MujocoTask)

    def check(self, device: str) -> None:
        super().check(device)
        task = self.task
        if task.id not in (None, task.name):
            raise InputError(
                f"task.id={task.id} does not apply to task={task.name}. "
                "Add task=gym for a Gymnasium id, or task=isaacgym."
            )
        positional = ("physics",) if self.has_physics else ("num_envs", "device")
        try:
            inspect.signature(self.task_class).bind(*positional, **task.kwargs)
        except TypeError as error:
            name = self.task_class.__name__
            raise InputError(f"task.kwargs={task.kwargs} does not suit {name}: {error}.") from None
        if self.has_physics and (problem := mujoco_problem()):
            if IsaacGym.has(task) and sys.version_info < (3, 9):
                problem += f" Or use Isaac Gym. {GET_ISAAC}"
            raise InputError(f"task={task.name} {problem}")
        if self.has_physics and device != "cpu" and not installed("mujoco_warp"):
            log.warning('Physics runs on the CPU. To run it on the GPU: pip install ".[warp]"')

    def make(self, num_envs: int, device: str) -> Env:
        with building_at(self.task.revision):
            return self._make(num_envs, device)

    def _make(self, num_envs: int, device: str) -> Env:
        import torch

        from pql_hydra.envs.task_env import TaskEnv

        cls, keys = self.task_class, self.task
        arguments: tuple[Any, ...] = num_envs, torch.device(device)
        kwargs, stored = dict(keys.kwargs), self.stored_model
        if stored and stored.key:
            kwargs[stored.key] = str(stored.copy.file)
        if self.stored_motion:
            kwargs[self.stored_motion.key] = str(self.stored_motion.copy.file)
        if self.has_physics:
            scene = cls.build_scene(**kwargs)
            if stored and scene.model is getattr(cls, "mjcf", None):
                scene = scene._replace(model=stored.copy.file)
            arguments = (physics := self.physics(scene, *arguments),)
            physics.source = scene.drawn or scene.model
        task = cls(*arguments, **kwargs)
        return TaskEnv(task, keys.value_limit, self.evaluating, keys.randomize)

    def physics(self, scene: Any, num_envs: int, device: Any) -> Any:
        from pql_hydra.physics.mujoco_threads import MujocoPhysics

        return MujocoPhysics(scene.model, num_envs, scene.substeps, self.sim.threads, scene.varied)

    def has_users_model(self) -> bool:
        is_shipped = self.task_class.__module__.startswith("pql_hydra.")
        return self.has_physics and (bool(self.model_key()) or not is_shipped)

    def model_key(self) -> str:
        return getattr(self.task_class, "model_key", "")

    def motion_key(self) -> str:
        return getattr(self.task_class, "motion_key", "")

    def model_file(self) -> Path | None:
        key = self.model_key()
        file = self.task.kwargs.get(key) if key else getattr(self.task_class, "mjcf", None)
        if not (self.has_users_model() and file and Path(file).expanduser().is_file()):
            return None
        return Path(os.path.abspath(Path(file).expanduser()))

    def located_task(self) -> TaskSettings:
        kwargs = self.task_class.located_kwargs(dict(self.task.kwargs))
        return self.task.model_copy(update={"kwargs": kwargs})

    def describe(self) -> str:
        return f"MuJoCo on {self.sim.threads} CPU threads" if self.has_physics else "pure torch"

    def engine_name(self) -> str:
        return "MuJoCo" if self.has_physics else "pure torch"


class Warp(Mujoco):
    name = "warp"
    requires = {"mujoco_warp": 'In the pql_hydra checkout, run: pip install ".[warp]"'}

    def is_preferred(self, device: str) -> bool:
        return device != "cpu" and installed("mujoco_warp") and self.has_physics

    def prepare(self, for_this_process: bool = True) -> None:
        if self.has_physics:
            super().prepare(for_this_process)

    def physics(self, scene: Any, num_envs: int, device: Any) -> Any:
        from pql_hydra.physics.warp import WarpPhysics

        return WarpPhysics(
            scene.model,
            num_envs,
            scene.substeps,
            device,
            self.sim.max_contacts,
            self.sim.max_constraints,
            scene.varied,
            self.cuda_graphs,
        )

    def describe(self) -> str:
        return "MuJoCo Warp" if self.has_physics else "pure torch"

    engine_name = describe


SHIPPED = (IsaacGym, IsaacLab, Mjlab, Gymnasium, Warp, Mujoco)  # in the order that sim=auto prefers


def backend_of(task: TaskSettings, sim: SimSettings, device: str = "cpu") -> Backend:
    """`device` decides only between simulators that can load after torch."""
    if sim.target:
        return import_target("sim.target", sim.target, Backend)(task, sim)
    able = [cls(task, sim) for cls in SHIPPED if cls.has(task)]
    if not able:
        raise InputError(
            f"task={task.name} needs task.target, such as my_package.robot:MyTask, or sim.target: "
            f"no shipped simulator has task.library={task.library}."
        )
    if sim.name == "auto":
        return next((backend for backend in able if backend.is_preferred(device)), able[-1])
    for backend in able:
        if sim.name.lower() == backend.name:
            return backend
    allowed = ", ".join(["auto", *(backend.name for backend in able)])
    raise InputError(f"sim={sim.name} cannot run task={task.name}. Allowed: {allowed}.")
