"""The toys as Gymnasium environments, registered on import."""

import gymnasium
import numpy as np
from gymnasium import spaces

from support.toys import LIMIT, counter_length, counter_reward


class GymCounter(gymnasium.Env):
    action_space = spaces.Box(np.float32([-1, 0.5]), np.float32([3, 0.75]))

    def __init__(self, as_dict=False, explode_at=None):
        self.as_dict, self.explode_at = as_dict, explode_at
        box = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        parts = {"a_secret": spaces.Box(0, 9, (2, 1)), "counts": box, "mode": spaces.Discrete(2)}
        self.observation_space = spaces.Dict(parts) if as_dict else box
        self.state = np.zeros(3)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.state[0] = seed % 16
        self.state[1:] = self.state[1] + 1, 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = counter_reward(*self.state)
        self.state[2] += 1
        ended = bool(self.state[2] >= counter_length(*self.state[:2]))
        if self.state[0] == 0 and self.state[2] == self.explode_at:
            reward = np.nan
        return self.observe(), reward, ended, False, {"is_success": ended}

    def observe(self):
        if self.as_dict:
            return {"a_secret": np.float32([[8], [9]]), "counts": self.state.copy(), "mode": 1}
        return self.state.copy()


gymnasium.register("Counter-v0", GymCounter, max_episode_steps=LIMIT, disable_env_checker=True)


class GymLine(gymnasium.Env):
    """As `goal_toys.Line`. Like panda-gym, it takes batches and has no `compute_terminated`."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        {key: spaces.Box(-20, 20, (1,)) for key in ("achieved_goal", "desired_goal", "twice")}
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.float32([0]), np.float32([self.np_random.integers(-4, 3)])
        return self.observe(), {}

    def step(self, action):
        self.place = self.place + np.sign(action)
        reward = float(self.compute_reward(self.place, self.goal, {}))
        return self.observe(), reward - 0.25, bool(reward or self.place[0] >= 3), False, {}

    def observe(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal, "twice": 2 * self.place}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1).astype(float)


class GymLineOneAtATime(GymLine):
    """Like Gymnasium-Robotics' mazes, it gives one answer for a whole batch."""

    def compute_reward(self, achieved, desired, info):
        return float(np.linalg.norm(achieved - desired) == 0)

    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) == 0)


for line in (GymLine, GymLineOneAtATime):
    gymnasium.register(f"{line.__name__}-v0", line, max_episode_steps=6, disable_env_checker=True)
