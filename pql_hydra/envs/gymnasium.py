"""Gymnasium's vector environments, under each autoreset mode."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from typing import Any, Iterator

import gymnasium
import numpy as np
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from pql_hydra.core.env import STEPS_WITH_NO_LIMIT, Env, Step
from pql_hydra.envs.gym_factories import NO_FACTORY, is_factory_id
from pql_hydra.envs.gym_info import InfoKeys
from pql_hydra.envs.gym_spaces import Spaces
from pql_hydra.envs.gym_wrapper import make_flat_env
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError, TrainingError

MAX_PROCESSES = 1024


class GymEnv(Env):
    """Gives NumPy arrays as they come, so it belongs behind a Boundary."""

    def __init__(self, task: TaskSettings, num_envs: int) -> None:
        self.task, self.num_envs, self._answered = task, num_envs, True
        registered = find_spec(str(task.id))
        self.registered_id = "a factory" if is_factory_id(registered.id) else registered.id
        with self._worker_errors():
            self.vector = vector = _make_vector(registered, task, num_envs)
        self._is_wrapped = registered.entry_point is not None
        if not self._is_wrapped:
            self.spaces = Spaces(task, vector.single_observation_space, vector.single_action_space)
            self.spec, limit = self.spaces.spec, registered.max_episode_steps
            self.max_episode_steps = task.kwargs.get("max_episode_steps", limit)
        else:  # each FlatEnv has flattened its own
            flat = task.model_copy(update={"privileged_keys": []})
            self.spaces = Spaces(flat, vector.single_observation_space, vector.single_action_space)
            self.spec = vector.get_attr("sizes")[0]
            self.max_episode_steps = vector.get_attr("time_limit")[0]
        default = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(vector, "autoreset_mode", default))
        self.dt = 1 / (vector.metadata.get("render_fps") or 30)
        self._ended = np.zeros(num_envs, dtype=bool)
        self.info = InfoKeys(task.info_keys, num_envs)
        self._steps, self._checked_info = 0, False

    def reset(self, seed: int, stagger: bool = False) -> Any:
        # Gymnasium seeds environment i with seed + i, so neighbouring seeds would share episodes.
        hashed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        first = hashed // 512 * 256  # a multiple of 256, below 2**31
        self._ended[:] = False
        with self._worker_errors():
            return self._rows(self.vector.reset(seed=first)[0])

    def step(self, action: Any) -> Step:
        space = self.vector.action_space
        with self._worker_errors():
            raw, reward, *flags, info = self.vector.step(
                action.numpy().reshape(space.shape).astype(space.dtype)
            )
        terminated, truncated = (np.ravel(flag) != 0 for flag in flags)
        obs, ended = self._rows(raw), terminated | truncated
        next_obs, reward, valid = obs.copy(), np.array(reward), ~self._ended
        logged = self.info.read(info, valid)
        if self.mode == AutoresetMode.NEXT_STEP:  # which ignores the action after an end
            self._ended = ended
        elif self.mode == AutoresetMode.SAME_STEP:  # `obs` is already the next episode's
            for index in np.flatnonzero(ended):
                next_obs[index] = self.spaces.row(info["final_obs"][index])
        elif ended.any():
            obs = self._rows(self.vector.reset(options={"reset_mask": ended.copy()})[0])
        self._check_info_keys(ended)
        fields = obs, next_obs, reward, terminated, truncated, valid, np.zeros_like(valid), logged
        return Step._make(fields)

    def flag_terms(self) -> set[str]:
        if self.task.info_keys:
            self.info.boolean |= self._from_each("boolean_info")
        return self.info.flag_terms()

    def render(self) -> Any:
        frames = self.vector.render()
        return frames if getattr(frames, "ndim", 4) == 3 else frames[0]

    def close(self) -> None:
        if isinstance(self.vector, AsyncVectorEnv) and not (
            self._answered and all(process.is_alive() for process in self.vector.processes)
        ):
            self.vector.closed = True  # its own way of closing would wait for them
            for process in self.vector.processes:
                process.kill()
        self.vector.close()

    @contextlib.contextmanager
    def _worker_errors(self) -> Iterator[None]:
        self._answered = False
        try:
            yield
        except (EOFError, ConnectionError):
            if self.task.vectorize != "async":
                raise
            for index, process in enumerate(getattr(vars(self).get("vector"), "processes", ())):
                process.join(1 / self.num_envs)
                if status := process.exitcode:
                    how = f"was killed by signal {-status}" if status < 0 else f"exited ({status})"
                    raise TrainingError(f"The process of environment {index} {how}.") from None
            raise TrainingError(f"A process of {self.task.id}'s environments has ended.") from None
        self._answered = True

    def _rows(self, batch: Any) -> np.ndarray:
        if isinstance(self.vector.single_observation_space, gymnasium.spaces.Box):
            return np.array(batch).reshape(self.num_envs, -1)
        return np.stack([self.spaces.row(x) for x in iterate(self.vector.observation_space, batch)])

    def _from_each(self, name: str) -> set[Any]:
        """The union of a set that each FlatEnv keeps."""
        if not self._is_wrapped:
            return set()
        with self._worker_errors():
            return set().union(*self.vector.get_attr(name))

    def _check_info_keys(self, ended: np.ndarray) -> None:
        """Once, after a complete episode, as some keys come only at its end."""
        self._steps += 1
        is_endless = not self.max_episode_steps and self._steps >= STEPS_WITH_NO_LIMIT
        if not self._checked_info and (ended.any() or is_endless):
            self._checked_info = True
            if self.info.missing():
                self.info.warn_of_missing(self._from_each("seen_info"))


def find_spec(task_id: str) -> Any:
    """Gymnasium's record of `[module:]name`."""
    module, _, name = task_id.rpartition(":")
    if is_factory_id(task_id) and task_id not in gymnasium.registry:
        raise InputError(NO_FACTORY)
    try:
        if module:
            importlib.import_module(module)  # which registers the id
        namespace, stem, version = parse_env_id(name)
        newest = find_highest_version(namespace, stem) if version is None else version
        return gymnasium.spec(get_env_id(namespace, stem, newest))
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        hint = "" if module else f" If a module registers it, write task.id=MODULE:{name}."
        raise InputError(f"task.id={task_id}: {error}{hint}") from None


def register(spec: Any) -> None:
    gymnasium.registry[spec.id] = spec


def _make_vector(spec: Any, task: TaskSettings, num_envs: int) -> Any:
    mode = AutoresetMode.SAME_STEP if task.autoreset == "same_step" else AutoresetMode.NEXT_STEP
    if task.vectorize == "async" and num_envs > MAX_PROCESSES:
        raise InputError(
            f"task.vectorize=async starts a process for each environment, so num_envs and "
            f"eval.episodes must be at most {MAX_PROCESSES:,}, not {num_envs:,}."
        )
    try:
        if spec.entry_point is None:
            return gymnasium.make_vec(spec, num_envs, "vector_entry_point", **task.kwargs)
        seeds = np.random.randint(2**31, size=num_envs).tolist()
        constructors = [
            functools.partial(make_flat_env, spec, task, os.getpid(), seed) for seed in seeds
        ]
        vector = AsyncVectorEnv if task.vectorize == "async" else SyncVectorEnv
        return vector(constructors, autoreset_mode=mode)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise InputError(f"task.id={task.id}: {error}") from None
    except TypeError as error:
        if not task.kwargs:
            raise
        raise InputError(f"task.kwargs={task.kwargs} does not suit {task.id}: {error}") from None
