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
