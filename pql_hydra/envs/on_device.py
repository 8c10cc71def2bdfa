"""Lets CPU physics feed an actor on another device."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step


class OnDevice(Env):
    def __init__(self, env: Env, device: torch.device) -> None:
        self.env, self.device = env, device
        self.spec, self.num_envs = env.spec, env.num_envs
        self.max_episode_steps = env.max_episode_steps

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        return self.env.reset(seed, stagger).to(self.device)

    def step(self, action: Tensor) -> Step:
        # Fetching the action waits for the actor's stream only. The learners run on.
        return self.env.step(action.to(self.env.device)).map(lambda x: x.to(self.device))

    def compile(self, compiler: Any) -> None:
        self.env.compile(functools.partial(compiler, device_type=self.env.device.type))

    def check(self) -> None:
        self.env.check()

    def state_dict(self) -> dict[str, Any] | None:
        return self.env.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state)

    def close(self) -> None:
        self.env.close()
