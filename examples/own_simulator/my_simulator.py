"""A simulator in a package of its own: pendulums in NumPy.

    PYTHONPATH=examples/own_simulator python -m pql_hydra.train \
        --config-dir examples/own_simulator/cfg task=Pendulum sim=swing
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pql_hydra import Backend, Env, EnvSpec, SimSettings, Step


class Pendulums(Env):
    spec = EnvSpec(obs_dim=3, action_low=(-2.0,), action_high=(2.0,))
    max_episode_steps: int = 200
    dt = 0.05

    def __init__(self, num_envs: int, gravity: float) -> None:
        self.num_envs, self.gravity = num_envs, gravity
        self.state = np.zeros((num_envs, 3))  # angle, angular velocity, and the episode's age
        self.random = np.random.default_rng(0)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self.random = np.random.default_rng(seed)
        self.restart(np.ones(self.num_envs, dtype=bool))
        if stagger:
            self.state[:, 2] = self.random.integers(self.max_episode_steps, size=self.num_envs)
        return self.observe()

    def step(self, action: Tensor) -> Step:
        angle, speed, age = self.state.T
        torque = action[:, 0].numpy()
        reward = torch.tensor(-(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)).float()
        speed[:] = (speed + self.dt * (1.5 * self.gravity * np.sin(angle) + 3 * torque)).clip(-8, 8)
        angle[:] = (angle + self.dt * speed + np.pi) % (2 * np.pi) - np.pi
        age += 1
        last, timed_out = self.observe(), age >= self.max_episode_steps
        self.restart(timed_out)
        never = torch.zeros(self.num_envs, dtype=torch.bool)
        return Step(
            obs=self.observe(),
            next_obs=last,
            reward=reward,
            terminated=never,
            truncated=torch.tensor(timed_out),
            valid=~never,
            bad=never,
            info={"height": last[:, 0]},
        )

    def restart(self, mask: np.ndarray) -> None:
        self.state[mask] = self.random.uniform([-np.pi, -1, 0], [np.pi, 1, 0], (mask.sum(), 3))

    def observe(self) -> Tensor:
        angle, speed, _ = self.state.T
        return torch.tensor(np.stack([np.cos(angle), np.sin(angle), speed], 1)).float()

    def state_dict(self) -> dict[str, Any]:
        """Optional. It makes a resume with `checkpoint.replay=true` exact."""
        return {"state": torch.tensor(self.state), "random": self.random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state[:], self.random.bit_generator.state = state["state"].numpy(), state["random"]


class SwingSettings(SimSettings):
    gravity: float = 10.0  # sim.gravity


class Swing(Backend):
    Settings = SwingSettings

    def make(self, num_envs: int, device: str) -> Env:
        return Pendulums(num_envs, self.sim.gravity)
