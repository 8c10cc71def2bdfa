"""Builds a backend's environments in the right process and on the right device, with any bounds."""

from __future__ import annotations

import copy
import functools

import torch

from pql_hydra.core.env import Env
from pql_hydra.envs.action_bounds import limits_of, require_within, with_given_bounds
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.remote import RemoteEnv
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import History, OnDevice
from pql_hydra.tasks.term_task import TermTask

_made_here: set[type[Backend]] = set()


def build_env(
    backend: Backend,
    num_envs: int,
    device: str,
    secondary: bool = False,
    seed: int = 0,
    new: bool = False,
) -> Env:
    """`secondary` environments are for evaluation, and leave this process free for a simulator
    that needs one to itself. `seed` is for what a simulator draws while it is built. `new` says
    that the task's keys are not a stored run's, so those that would not do what they say are
    refused."""
    backend = copy.copy(backend)
    backend.evaluating = secondary
    if torch.device(device).type == "cuda":
        torch.cuda.init()  # its global generators exist only from here on, and the build seeds them
    taken = backend.one_per_process and type(backend) in _made_here
    if taken or (secondary and (backend.one_per_process or backend.import_first)):
        env: Env = RemoteEnv(backend, num_envs, device, seed)
    else:
        env = guarded(backend, functools.partial(backend.make, num_envs, device), seed)
        _made_here.add(type(backend))
    _apply_bounds(env, backend, new)
    env.device = torch.device(env.device)
    env = env if env.device == torch.device(device) else OnDevice(env, torch.device(device))
    return with_history(env, backend)


def drawn_env(backend: Backend, seed: int, new: bool = False) -> Env:
    """One environment on the CPU, to look at."""
    backend.evaluating = True
    env = guarded(backend, backend.make_drawn, seed)
    _apply_bounds(env, backend, new)
    return with_history(env, backend)


def _apply_bounds(env: Env, backend: Backend, new: bool) -> None:
    """Gives `env` the user's bounds. One that is refused is closed."""
    try:
        # Another process's environment has a twin in this one, which is checked.
        limits = None if isinstance(env, RemoteEnv) else limits_of(env, backend)
        env.spec = with_given_bounds(env.spec, backend, limits)
        if new and limits is not None:
            require_within(limits, env.spec)
        if new and isinstance(env, TaskEnv) and isinstance(env.task, TermTask):
            env.task.check_new()
    except BaseException:
        env.close()
        raise


def with_history(env: Env, backend: Backend) -> Env:
    return History(env, backend.task.history) if backend.task.history > 1 else env
