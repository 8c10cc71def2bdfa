"""One Gymnasium environment, made fit to be batched."""

from __future__ import annotations

import os
import signal
import threading
import time
from typing import Any

import gymnasium
import numpy as np

from pql_hydra.envs.explosions import LARGEST
from pql_hydra.envs.global_random import seed_globals
from pql_hydra.envs.gym_spaces import Spaces, is_boolean, number
from pql_hydra.envs.settings import TaskSettings

FIRST_RESETS = 10  # tries for a usable first observation


class FlatEnv(gymnasium.Wrapper):
    """Gives new flat rows, plain numbers, and only the entries of `info` that are logged.

    An episode that explodes is ended, so that the environment is reset. Its values are passed on
    as they are, for the boundary to find.
    """

    def __init__(self, env: Any, task: TaskSettings, has_own_process: bool) -> None:
        super().__init__(env)
        self.task, self.has_own_process = task, has_own_process
        self.spaces = Spaces(task, env.observation_space, env.action_space)
        self.sizes, self.time_limit = self.spaces.spec, getattr(env.spec, "max_episode_steps", None)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.sizes.critic_dim,))
        self._unusable: np.ndarray | None = None  # the first observation, if it is so
        self.seen_info: set[Any] = set()  # every key of `info` so far
        self.boolean_info: set[str] = set()  # those logged that came as a bool

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        if seed is not None:  # also what an environment may draw from, but forget to seed
            gymnasium.Env.reset(self.unwrapped, seed=seed)
            self.env.observation_space.seed(seed + 2**32)
            self.env.action_space.seed(seed + 2**33)
            if self.has_own_process:
                seed_globals(seed)
        row = self.spaces.row(self.env.reset(seed=seed, options=options)[0])
        for _ in range(0 if seed is None else FIRST_RESETS):
            if not self._is_plausible(row):
                row = self.spaces.row(self.env.reset(options=options)[0])
        self._unusable = None if self._is_plausible(row) else row
        return row, {}

    def step(self, action: Any) -> tuple[Any, ...]:
        if self._unusable is not None:
            return self._unusable, 0.0, True, False, {}
        obs, *numbers, info = self.env.step(np.asarray(action))
        reward, terminated, truncated = (
            number(f"{self.task.id}: {name}", value)
            for name, value in zip(("the reward", "terminated", "truncated"), numbers)
        )
        logged = {
            key: number(f"task.info_keys: {key}", info[key])
            for key in self.task.info_keys
            if info.get(key) is not None
        }
        self.seen_info.update(key for key, value in info.items() if value is not None)
        self.boolean_info.update(key for key in logged if is_boolean(info[key]))
        row = self.spaces.row(obs)
        exploded = not self._is_plausible(row, reward)
        return row, reward, bool(terminated or exploded), bool(truncated), logged

    def _is_plausible(self, row: np.ndarray, reward: float = 0.0) -> bool:
        """The opposite of `explosions.exploded`, in NumPy."""
        spec, magnitudes = self.sizes, np.abs(row)
        limit, largest = self.task.value_limit, max(self.task.value_limit, LARGEST)
        if spec.privileged_dim and not spec.privileged_obs(magnitudes).max() <= largest:
            return False
        return abs(reward) <= largest and bool(spec.policy_obs(magnitudes).max(initial=0) <= limit)


def make_flat_env(spec: Any, task: TaskSettings, trainer_pid: int, seed: int) -> FlatEnv:
    has_own_process = os.getpid() != trainer_pid
    if has_own_process:
        os.setsid()  # Ctrl-C is for the trainer, which needs this process until it has saved
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
        seed_globals(seed)
    return FlatEnv(gymnasium.make(spec, **task.kwargs), task, has_own_process)


def _end_with_parent(parent: int) -> None:
    """An environment that hangs would not notice that its pipe has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
