"""Goal tasks on a line of whole numbers, as a torch task and as Gymnasium environments."""

import torch

from pql_hydra import Outcome, Task

EFFORT = 0.25  # a cost that no goal changes


class Line(Task):
    """Reaching the goal ends an episode, and so does falling off at 3."""

    max_episode_steps = 6
    action_low, action_high = [-1.0], [1.0]
    pure_methods = ("goal_outcome",)

    def __init__(self, num_envs, device):
        super().__init__(num_envs, device)
        self.place, self.goal = (torch.zeros(num_envs, 1, device=device) for _ in range(2))

    def reset(self, mask):
        self.place = self.place.masked_fill(mask[:, None], 0)
        self.goal = torch.where(mask[:, None], self.uniform(-4.4, 2.4, 1).round(), self.goal)

    def step(self, action):
        self.place = self.place + action.sign()
        reward, reached, _ = self.goal_outcome(self.place, self.goal)
        return Outcome(reward - EFFORT, reached | (self.place[:, 0] >= 3), {"success": reached})

    def observe(self):
        return {"desired_goal": self.goal, "twice": 2 * self.place, "achieved_goal": self.place}

    def goal_outcome(self, achieved, desired):
        reached = (achieved == desired)[:, 0]
        return Outcome(reached.float(), reached)


class Unscored(Line):
    goal_outcome = Task.goal_outcome

    def step(self, action):
        return Outcome(action[:, 0], action[:, 0] > 2)


class Peeking(Line):
    def goal_outcome(self, achieved, desired):
        return super().goal_outcome(achieved, self.goal)
