"""Builds the environment that a resolved config describes."""

from __future__ import annotations

import dataclasses
import inspect
from typing import TYPE_CHECKING, Any

import torch

from pql_hydra.core.env import Env
from pql_hydra.core.errors import InputError
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.on_device import OnDevice
from pql_hydra.envs.registry import needs_mujoco, task_class
from pql_hydra.envs.task_env import TaskEnv

if TYPE_CHECKING:
    from pql_hydra.config.schema import SimSettings, TaskSettings


def make_env(
    task: TaskSettings, sim: SimSettings, num_envs: int, device: str, secondary: bool = False
) -> Env:
    """`secondary` leaves this process's one Isaac Gym simulator for a later call."""
    env: Env
    if sim.name == "isaacgym":
        from pql_hydra.envs.isaacgym import IsaacGymEnv
        from pql_hydra.envs.remote import RemoteEnv

        arguments = (str(task.id), task.kwargs, num_envs, device, task.value_limit)
        remote = secondary or IsaacGymEnv.exists
        env = RemoteEnv(arguments) if remote else IsaacGymEnv(*arguments)
    elif task.library == "gym":
        from pql_hydra.envs.gymnasium import GymEnv

        env = GymEnv(task, num_envs)
    else:
        env = TaskEnv(_make_task(task, sim, num_envs, torch.device(device)), task.value_limit)
    env.spec = _with_bounds(env.spec, task)
    return env if env.device == torch.device(device) else OnDevice(env, torch.device(device))


def _make_task(task: TaskSettings, sim: SimSettings, num_envs: int, device: torch.device) -> Any:
    cls = task_class(task)
    mujoco = needs_mujoco(task)
    try:
        inspect.signature(cls).bind(*[None] * (1 if mujoco else 2), **task.kwargs)
    except TypeError as error:
        raise InputError(
            f"task.kwargs={task.kwargs} does not suit {cls.__name__}: {error}."
        ) from None
    if not mujoco:
        return cls(num_envs, device, **task.kwargs)
    from pql_hydra.physics.mjcf import load_model

    model = load_model(cls.mjcf)
    if sim.name == "warp":
        from pql_hydra.physics.warp import WarpPhysics

        limits = sim.max_contacts, sim.max_constraints
        return cls(WarpPhysics(model, num_envs, cls.substeps, device, *limits), **task.kwargs)
    from pql_hydra.physics.mujoco_threads import MujocoPhysics

    return cls(MujocoPhysics(model, num_envs, cls.substeps, int(sim.threads)), **task.kwargs)


def _with_bounds(spec: EnvSpec, task: TaskSettings) -> EnvSpec:
    changes: dict[str, Any] = {}
    for key in ("action_low", "action_high"):
        given = getattr(task, key)
        if given is not None:
            if len(given) not in (1, spec.action_dim):
                raise InputError(f"task.{key}={given}: must be one number, or {spec.action_dim}.")
            changes[key] = tuple(given) * (spec.action_dim // len(given))
    return dataclasses.replace(spec, **changes)
