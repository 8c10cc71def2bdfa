"""A task whose observation has a term with a shape, and terms that are not normalised."""

import torch

from pql_hydra import Outcome, Task


class Scanner(Task):
    max_episode_steps = 5
    action_low, action_high = [-1.0], [1.0]

    def __init__(self, num_envs, device, raw=("scan", "mass")):
        super().__init__(num_envs, device)
        self.unnormalized_terms = tuple(raw)
        self.x = torch.zeros(num_envs, 1, device=device)

    def reset(self, mask):
        self.x = torch.where(mask[:, None], self.uniform(-1, 1, 1), self.x)

    def step(self, action):
        self.x = self.x + 0.1 * action
        return Outcome(-self.x[:, 0].abs(), torch.zeros_like(self.x[:, 0]).bool())

    def observe(self):
        scan = self.x[:, :, None] + torch.tensor([[6.0, 7.0], [8.0, 9.0]])  # beyond the clip
        return {"position": 100 + self.x, "scan": scan}

    def privileged(self):
        return {"mass": 20 + self.x}
