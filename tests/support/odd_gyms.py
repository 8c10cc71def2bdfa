"""Gymnasium environments as people write them: legal, or wrong in a common way."""

import ctypes
import os
import random
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Odd(gymnasium.Env):
    """Observes its age and a random number, and pays 1. `habit` says what is odd about it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    opened = 0

    def __init__(self, habit="", at=30, render_mode=None):
        self.habit, self.at, self.steps, self.render_mode = habit, at, 0, render_mode
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        bound = np.float64 if habit == "double_bounds" else np.float32
        self.action_space = spaces.Box(-0.1, 0.1, (2,), bound)
        self.built_with = np.random.uniform()
        Odd.opened += 1

    def observe(self):
        draw = self.np_random.uniform()
        if self.habit == "global_random":
            draw = np.random.uniform() + random.random() + torch.rand(()).item() + self.built_with
        return np.float32([self.age, draw])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        obs = self.observe()
        if self.habit == "blind_start" and obs[1] < 0.3:
            obs[1] = np.inf
        return obs, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.age, self.steps = self.age + 1, self.steps + 1
        if self.steps == self.at:
            self.misbehave()
        reward = 1000 * float(action.sum()) if self.habit == "double_bounds" else 1.0
        info = {"ok": np.bool_(self.age > 5), "word": "yes", "ragged": np.zeros(self.age)}
        return self.observe(), reward, False, False, info

    def misbehave(self):
        if self.habit == "exits":
            sys.exit(0)
        if self.habit == "dies":
            os.kill(os.getpid(), 9)
        if self.habit.startswith("hangs"):
            Path("hanging").touch()
            if self.habit == "hangs_in_c":  # a lock that is held, which no signal interrupts
                lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
                libc.pthread_mutex_lock(lock)
                libc.pthread_mutex_lock(lock)
            time.sleep(1000)

    def render(self):
        return np.full((32, 32, 3), 20 * self.age, np.uint8)


def batched(num_envs, max_episode_steps, mode="NextStep"):
    def make():
        return gymnasium.wrappers.TimeLimit(Odd(), max_episode_steps)

    return SyncVectorEnv([make] * num_envs, autoreset_mode=AutoresetMode(mode))


gymnasium.register("Odd-v0", Odd, max_episode_steps=10)
gymnasium.register("Endless-v0", Odd)
gymnasium.register("OnlyBatched-v0", vector_entry_point=batched, max_episode_steps=10)


class Reporter(gymnasium.Env):
    """Episodes last 4 steps. The even environments succeed at their last, with `bonus`."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(dict.fromkeys(("age", "mass"), spaces.Box(0, np.inf, (1,))))

    def __init__(self, bonus=0.0, mass=1.0):
        self.bonus, self.mass = bonus, mass

    def observe(self):
        return {"age": np.float32([self.age]), "mass": np.float32([self.mass])}

    def reset(self, seed=None, options=None):
        self.age = 0
        if seed is not None:
            self.lucky = seed % 2 == 0
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        ended, won = self.age == 4, self.age == 4 and self.lucky
        info = {"solved": float(won), "upright": True, "alive": 1.0, "reward_up": float(not ended)}
        if ended:
            info["distance"] = 3.0
        if won:
            info.update(won=True, seconds=8.0)
        return self.observe(), self.bonus * won, ended, False, info


gymnasium.register("Reporter-v0", Reporter, max_episode_steps=10, disable_env_checker=True)
