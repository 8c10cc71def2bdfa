"""Builds a backend's worlds: in the right process, on the right device, with the user's bounds."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any

import torch

from pql_hydra.core.env import Env, Step
from pql_hydra.core.errors import InputError
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.remote import RemoteEnv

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
    return env if env.device == torch.device(device) else OnDevice(env, torch.device(device))


class OnDevice(Env):
    """Lets CPU physics feed an actor on another device."""

    def __init__(self, env: Env, device: torch.device) -> None:
        shared = "spec num_envs max_episode_steps check state_dict load_state_dict close"
        shared += " lasting_state load_lasting_state"
        vars(self).update({name: getattr(env, name) for name in shared.split()})
        self.env, self.device = env, device

    def reset(self, seed: int, stagger: bool = False) -> torch.Tensor:
        return self.env.reset(seed, stagger).to(self.device)

    def step(self, action: torch.Tensor) -> Step:
        # Fetching the action waits for the actor's stream only. The learners run on.
        return self.env.step(torch.as_tensor(action, device=self.env.device)).map(
            lambda x: x.to(self.device)
        )

    def compile(self, compiler: Any) -> None:
        self.env.compile(functools.partial(compiler, device_type=self.env.device.type))
