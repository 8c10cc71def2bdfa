"""Gymnasium environments, under either autoreset mode."""

from __future__ import annotations

import importlib
import logging
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate
from torch import Tensor

from pql_hydra.core.env import Env, Step, implausible, zero_where
from pql_hydra.core.errors import InputError, suggest
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.settings import TaskSettings

log = logging.getLogger(__name__)


class GymEnv(Env):
    """A dict observation is flattened in the order of its space's keys, privileged ones last."""

    def __init__(self, task: TaskSettings, num_envs: int) -> None:
        self.task, self.num_envs = task, num_envs
        self.same_step = task.autoreset == "same_step"
        self.vector = _make_vector(task, num_envs)
        actions, space = self.vector.single_action_space, self.vector.single_observation_space
        if not isinstance(actions, spaces.Box) or actions.dtype.kind != "f":
            raise InputError(
                f"task.id={task.id} has the action space {actions}, not a continuous one. "
                "Discrete actions are not supported: the space must be a float Box."
            )
        keys = list(space.keys()) if isinstance(space, spaces.Dict) else []
        for key in task.privileged_keys:
            if key not in keys:
                raise InputError(
                    f"task.privileged_keys: {task.id} has no {key}. {suggest(key, keys)}"
                )
        self.keys = [key for key in keys if key not in task.privileged_keys] + task.privileged_keys
        privileged = sum(spaces.flatdim(space[key]) for key in task.privileged_keys)
        low, high = (tuple(bound.ravel().tolist()) for bound in (actions.low, actions.high))
        terms = tuple((key, spaces.flatdim(space[key])) for key in self.keys)
        self.spec = EnvSpec(spaces.flatdim(space) - privileged, low, high, privileged, terms)
        self.dt = 1 / (self.vector.metadata.get("render_fps") or 30)
        self._ended = np.zeros(num_envs, dtype=bool)
        self._unseen_info = set(task.info_keys)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self._ended[:] = False
        return self._rows(self.vector.reset(seed=seed)[0])

    def step(self, action: Tensor) -> Step:
        space = self.vector.action_space
        raw, reward, terminated, truncated, info = self.vector.step(
            action.numpy().reshape(space.shape).astype(space.dtype)
        )
        obs = self._rows(raw)
        next_obs, ended = obs.clone(), terminated | truncated
        if self.same_step:  # `obs` is already the next episode's
            valid = torch.ones(self.num_envs, dtype=torch.bool)
            for world in np.flatnonzero(ended):
                next_obs[world] = torch.from_numpy(self._row(info["final_obs"][world]))
        else:  # the step after an end ignores its action, and resets
            valid = torch.from_numpy(~self._ended)
        reward = torch.tensor(reward, dtype=torch.float32)
        bad = implausible(self.task.value_limit, next_obs, obs, reward)
        self._ended = ended & ~bad.numpy()
        if bad.any():
            fresh = self._rows(self.vector.reset(options={"reset_mask": bad.numpy().copy()})[0])
            obs = torch.where(bad[:, None], fresh, obs)
            next_obs, reward, valid = (
                zero_where(bad, next_obs),
                zero_where(bad, reward),
                valid & ~bad,
            )
        terminated = torch.tensor(terminated) & valid
        truncated = torch.tensor(truncated) & valid & ~terminated
        logged = {key: zero_where(bad, self._info(info, key)) for key in self.task.info_keys}
        while self._unseen_info and ended.any():
            key = self._unseen_info.pop()
            log.warning("task.info_keys: a whole episode had no %s, which is logged as 0.", key)
        return Step(obs, next_obs, reward, terminated, truncated, valid, bad, logged)

    def render(self) -> Any:
        return self.vector.envs[0].render()

    def close(self) -> None:
        self.vector.close()

    def _rows(self, batch: Any) -> Tensor:
        if isinstance(self.vector.single_observation_space, spaces.Box):
            return torch.tensor(batch, dtype=torch.float32).reshape(self.num_envs, -1)
        rows = [self._row(item) for item in iterate(self.vector.observation_space, batch)]
        return torch.from_numpy(np.stack(rows))

    def _row(self, obs: Any) -> np.ndarray:
        space = self.vector.single_observation_space
        parts = [(space[key], obs[key]) for key in self.keys] or [(space, obs)]
        return np.concatenate([np.asarray(spaces.flatten(*part), np.float32) for part in parts])

    def _info(self, info: dict[str, Any], key: str) -> Tensor:
        """Zero for the worlds that did not report `key` in this step."""
        values = np.zeros(self.num_envs, dtype=np.float32)
        for source in (info, info.get("final_info", {})):
            if key in source:
                self._unseen_info.discard(key)
                values = np.where(source[f"_{key}"], source[key], values)
        return torch.tensor(values, dtype=torch.float32)


def _make_vector(task: TaskSettings, num_envs: int) -> Any:
    module, _, name = str(task.id).rpartition(":")
    mode = AutoresetMode.SAME_STEP if task.autoreset == "same_step" else AutoresetMode.NEXT_STEP
    try:
        if module:
            importlib.import_module(module)  # which registers the id
        return gymnasium.make_vec(
            name, num_envs, task.vectorize, {"autoreset_mode": mode}, **task.kwargs
        )
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise InputError(f"task.id={task.id}: {error}") from None
    except TypeError as error:
        if not task.kwargs:
            raise
        raise InputError(f"task.kwargs={task.kwargs} does not suit {task.id}: {error}") from None
