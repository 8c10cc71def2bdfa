"""A task that is learned in a second."""

import torch

from pql_hydra import Outcome, Task

POINT_MASS = "task.target=support.point_mass:PointMass"


class PointMass(Task):
    """The action moves a point, and each step costs its distance from 0 before the move. So an
    action pays only later. Standing still returns about -5, and the best policy about -0.8."""

    max_episode_steps = 10
    action_low, action_high = [-1.0], [1.0]

    def __init__(self, num_envs, device):
        super().__init__(num_envs, device)
        self.position = torch.zeros(num_envs, 1, device=device)

    def reset(self, mask):
        self.position = torch.where(mask[:, None], self.uniform(-1, 1, 1), self.position)

    def step(self, action):
        reward = -self.position[:, 0].abs()
        self.position = (self.position + 0.5 * action).clamp(-1, 1)
        return Outcome(reward, torch.zeros_like(reward, dtype=torch.bool))

    def observe(self):
        return self.position
