"""Builds a backend's worlds: in the right process, on the right device, with the user's bounds."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any

import torch

from pql_hydra.core.env import Env
from pql_hydra.core.errors import InputError
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.remote import RemoteEnv
from pql_hydra.envs.wrappers import History, OnDevice

_made_here: set[type[Backend]] = set()


def build_env(
    backend: Backend, num_envs: int, device: str, secondary: bool = False, seed: int = 0
) -> Env:
    """`secondary` worlds are for evaluation, and leave this process free for a simulator that
    needs one to itself. `seed` is for what a simulator draws while it is built."""
    backend = copy.copy(backend)
    backend.evaluating = secondary
    taken = backend.one_per_process and type(backend) in _made_here
    if taken or (secondary and (backend.one_per_process or backend.import_first)):
        env: Env = RemoteEnv(backend, num_envs, device, seed)
    else:
        env = guarded(backend, functools.partial(backend.make, num_envs, device), seed)
        _made_here.add(type(backend))
    bounds: dict[str, Any] = {}
    for key in ("action_low", "action_high"):
        given, wanted = getattr(backend.task, key), env.spec.action_dim
        if given is not None:
            if len(given) not in (1, wanted):
                raise InputError(f"task.{key}={given}: must be one number, or {wanted}.")
            bounds[key] = tuple(given) * (wanted // len(given))
    env.spec, env.device = dataclasses.replace(env.spec, **bounds), torch.device(env.device)
    env = env if env.device == torch.device(device) else OnDevice(env, torch.device(device))
    return with_history(env, backend)


def drawn_env(backend: Backend, seed: int) -> Env:
    """One world on the CPU, to look at."""
    backend.evaluating = True
    env = guarded(backend, backend.make_drawn, seed)
    return with_history(env, backend)


def with_history(env: Env, backend: Backend) -> Env:
    return History(env, backend.task.history) if backend.task.history > 1 else env
