"""A point that must get around a wall to a goal, and is told only whether it is there.

docs/sparse-rewards.md has the command that trains it.
"""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra import Outcome, Task

RADIUS = 0.03  # of a goal, in a square from -1 to 1


class Maze(Task):
    """The wall is on x = 0, from the bottom to y = 0.5."""

    max_episode_steps = 80
    action_low, action_high = [-1.0, -1.0], [1.0, 1.0]

    def __init__(self, num_envs: int, device: torch.device) -> None:
        super().__init__(num_envs, device)
        self.position = torch.zeros(num_envs, 2, device=device)
        self.goal = torch.zeros(num_envs, 2, device=device)

    def reset(self, mask: Tensor) -> None:
        self.position = torch.where(mask[:, None], self.uniform(-1, 1, 2), self.position)
        self.goal = torch.where(mask[:, None], self.uniform(-1, 1, 2), self.goal)

    def step(self, action: Tensor) -> Outcome:
        moved = (self.position + 0.08 * action).clamp(-1, 1)
        is_blocked = (moved[:, 0] * self.position[:, 0] <= 0) & (moved[:, 1] < 0.5)
        self.position = torch.where(is_blocked[:, None], self.position, moved)
        reward, success, _ = self.goal_outcome(self.position, self.goal)
        return Outcome(reward, success, {"success": success})

    def observe(self) -> dict[str, Tensor]:
        return {"achieved_goal": self.position, "desired_goal": self.goal}

    def goal_outcome(self, achieved: Tensor, desired: Tensor) -> Outcome:
        reached = (achieved - desired).norm(dim=1) < RADIUS
        return Outcome(reached.float() - 1, reached)
