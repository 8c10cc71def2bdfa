"""Builds a backend's worlds: in the right process, on the right device, with the user's bounds."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch

from pql_hydra.core.env import Env
from pql_hydra.core.errors import InputError
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.on_device import OnDevice
from pql_hydra.envs.remote import RemoteEnv

_made_here: set[type[Backend]] = set()


def build_env(backend: Backend, num_envs: int, device: str, secondary: bool = False) -> Env:
    """`secondary` leaves this process free for a simulator that needs one to itself."""
    taken = backend.one_per_process and type(backend) in _made_here
    if taken or (secondary and (backend.one_per_process or backend.import_first)):
        env: Env = RemoteEnv(backend, num_envs, device)
    else:
        env = backend.make(num_envs, device)
        _made_here.add(type(backend))
    if not (isinstance(env, Env) and hasattr(env, "spec") and hasattr(env, "num_envs")):
        raise InputError(f"{type(backend).__name__}.make must give an Env with spec and num_envs.")
    bounds: dict[str, Any] = {}
    for key in ("action_low", "action_high"):
        given, wanted = getattr(backend.task, key), env.spec.action_dim
        if given is not None:
            if len(given) not in (1, wanted):
                raise InputError(f"task.{key}={given}: must be one number, or {wanted}.")
            bounds[key] = tuple(given) * (wanted // len(given))
    env.spec, env.device = dataclasses.replace(env.spec, **bounds), torch.device(env.device)
    return env if env.device == torch.device(device) else OnDevice(env, torch.device(device))
