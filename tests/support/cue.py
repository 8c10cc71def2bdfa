"""A task that only a policy with memory can solve."""

import torch

from pql_hydra import Outcome, Task

CUE = "task.target=support.cue:Cue"


class Cue(Task):
    """The first observation shows a sign. `delay` steps later, an action of that sign pays 1."""

    action_low, action_high = [-1.0], [1.0]
    max_episode_steps = 1000  # which is never reached
    pure_methods = ("step", "observe")

    def __init__(self, num_envs, device, delay=30):
        super().__init__(num_envs, device)
        self.delay = delay
        self.sign, self.age = torch.zeros(2, num_envs, device=device).unbind()

    def reset(self, mask):
        self.sign = torch.where(mask, self.uniform(-1, 1).sign(), self.sign)
        self.age = self.age * ~mask

    def step(self, action):
        is_due = self.age == self.delay
        self.age = self.age + 1
        return Outcome((is_due & (action[:, 0] * self.sign > 0)).float(), is_due)

    def observe(self):
        return torch.stack([self.sign * (self.age == 0), (self.age == self.delay).float()], 1)
