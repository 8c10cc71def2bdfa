"""Isaac Gym's Cartpole, from its equations of motion."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pql_hydra.tasks.base import Outcome, Task

GRAVITY, SUBSTEPS, SUBSTEP = 9.81, 2, 0.0083
CART_MASS, POLE_MASS, POLE_CENTRE = 1.0, 1.0, 0.47
POLE_INERTIA = 0.0836 + POLE_MASS * POLE_CENTRE**2  # about the hinge
MAX_FORCE, MAX_CART_SPEED, MAX_POLE_SPEED = 400.0, 100.0, 8.0
MAX_OBSERVATION = 5.0


class Cartpole(Task):
    max_episode_steps, dt = 500, SUBSTEPS * SUBSTEP
    action_low, action_high = [-1.0], [1.0]
    action_limit = 1.0
    pure_methods = ("step",)

    def __init__(self, num_envs: int, device: torch.device) -> None:
        super().__init__(num_envs, device)
        self.state = torch.zeros(num_envs, 4, device=device)  # x, its speed, angle, its speed
        self.start_range = torch.tensor([0.1, 0.25, 0.1, 0.25], device=device)

    def reset(self, mask: Tensor) -> None:
        start = self.uniform(-1, 1, 4) * self.start_range
        self.state = torch.where(mask[:, None], start, self.state)

    def step(self, action: Tensor) -> Outcome:
        x, speed, angle, pole_speed = self.state.unbind(1)
        force = MAX_FORCE * action[:, 0].clamp(-1, 1)
        mass, moment = CART_MASS + POLE_MASS, POLE_MASS * POLE_CENTRE
        for _ in range(SUBSTEPS):
            # The cart slides along y and the pole rotates about +x: a positive angle leans to -y.
            coupling = -moment * angle.cos()
            push = force - moment * angle.sin() * pole_speed.square()
            torque = moment * GRAVITY * angle.sin()
            step = SUBSTEP / (mass * POLE_INERTIA - coupling.square())
            speed = speed + step * (POLE_INERTIA * push - coupling * torque)
            pole_speed = pole_speed + step * (mass * torque - coupling * push)
            speed = speed.clamp(-MAX_CART_SPEED, MAX_CART_SPEED)
            pole_speed = pole_speed.clamp(-MAX_POLE_SPEED, MAX_POLE_SPEED)
            x, angle = x + SUBSTEP * speed, angle + SUBSTEP * pole_speed
        self.state = torch.stack([x, speed, angle, pole_speed], 1)
        failed = (x.abs() > 3) | (angle.abs() > math.pi / 2)
        reward = 1 - angle.square() - 0.01 * speed.abs() - 0.005 * pole_speed.abs()
        return Outcome(reward.masked_fill(failed, -2.0), failed)

    def observe(self) -> Tensor:
        return self.state.clamp(-MAX_OBSERVATION, MAX_OBSERVATION)

    def sketch(self) -> list[tuple[float, float, float, float]]:
        x, _, angle, _ = self.state[0].tolist()
        pole = (x, 0.0, x - math.sin(angle), math.cos(angle))
        return [pole, (x - 0.125, 0.0, x + 0.125, 0.0), (-3.0, -0.15, 3.0, -0.15)]
