"""Gymnasium's Pendulum-v1."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pql_hydra.tasks.base import Outcome, Task

GRAVITY, DT, MAX_SPEED = 10.0, 0.05, 8.0  # mass and length are 1


class Pendulum(Task):
    max_episode_steps, dt = 200, DT
    action_low, action_high = [-2.0], [2.0]
    action_limit = 2.0
    pure_methods = ("step",)

    def __init__(self, num_envs: int, device: torch.device) -> None:
        super().__init__(num_envs, device)
        self.angle = torch.zeros(num_envs, device=device)  # 0 is upright
        self.speed = torch.zeros(num_envs, device=device)

    def reset(self, mask: Tensor) -> None:
        self.angle = torch.where(mask, self.uniform(-math.pi, math.pi), self.angle)
        self.speed = torch.where(mask, self.uniform(-1, 1), self.speed)

    def step(self, action: Tensor) -> Outcome:
        torque = action[:, 0].clamp(-2, 2)
        cost = self.angle.square() + 0.1 * self.speed.square() + 0.001 * torque.square()
        acceleration = 1.5 * GRAVITY * self.angle.sin() + 3 * torque
        self.speed = (self.speed + acceleration * DT).clamp(-MAX_SPEED, MAX_SPEED)
        self.angle = (self.angle + self.speed * DT + math.pi) % (2 * math.pi) - math.pi
        return Outcome(-cost, torch.zeros_like(cost, dtype=torch.bool))

    def observe(self) -> Tensor:
        return torch.stack([self.angle.cos(), self.angle.sin(), self.speed], 1)

    def sketch(self) -> list[tuple[float, float, float, float]]:
        angle = float(self.angle[0])
        return [(0.0, 0.0, -math.sin(angle), math.cos(angle))]
