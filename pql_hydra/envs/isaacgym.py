"""IsaacGymEnvs 1.5.1 on Isaac Gym Preview 4. Tested against a fake only.

A VecTask reports an end together with the true last observation, and resets that world inside
its next step. That step links two episodes, so it is marked as not valid.
"""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any, Mapping

import torch
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import OmegaConf
from torch import Tensor

from pql_hydra.core.env import Env, Step, implausible, zero_where
from pql_hydra.core.errors import InputError, suggest
from pql_hydra.core.hydra_access import ConfigLoader, create_config_search_path, hydra_errors, plain
from pql_hydra.core.settings import flatten
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.global_random import seed_globals
from pql_hydra.envs.settings import TaskSettings

# These reset inside the step that reports the end, so the last observation is lost.
SAME_STEP_RESET = ("AnymalTerrain",)


class IsaacGymEnv(Env):
    def __init__(self, task: TaskSettings, num_envs: int, device: str) -> None:
        self.num_envs, self.device, self.value_limit = num_envs, device, task.value_limit
        cfg = upstream_config(str(task.id), task.kwargs, num_envs, device)
        constructor = importlib.import_module("isaacgymenvs.tasks").isaacgym_task_map[cfg["name"]]
        _seed_globals(0)  # some tasks draw their terrain or their objects here
        # Not through isaacgymenvs.make, which would take `task` from the calling Hydra app.
        self.task = constructor(
            cfg=cfg, rl_device=device, sim_device=device, graphics_device_id=-1, headless=True,
            virtual_screen_capture=False, force_render=False,
        )  # fmt: skip
        self.late_reset = cfg["name"] not in SAME_STEP_RESET
        actions, states = self.task.num_actions, self.task.num_states
        self.spec = EnvSpec(self.task.num_obs, (-1.0,) * actions, (1.0,) * actions, states)
        # A whole episode has at least this many valid steps.
        self.max_episode_steps = int(self.task.max_episode_length) - 2
        self._resetting = torch.zeros(num_envs, dtype=torch.bool, device=self.device)
        self._info_keys: list[str] | None = None

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        _seed_globals(seed)
        # VecTask.reset() resets nothing, and reset_done() raises on the hands.
        zeros = torch.zeros(self.num_envs, self.spec.action_dim, device=self.device)
        self.task.reset_buf.fill_(1)
        if not self.late_reset:  # such a task recomputes reset_buf before it resets
            self.task.progress_buf.fill_(int(self.task.max_episode_length))
        obs, _, done, _ = self.task.step(zeros)
        self._resetting = done.bool() & self.late_reset
        if stagger:
            self.task.progress_buf.random_(max(1, int(self.task.max_episode_length) - 2))
        self._previous = self._rows(obs).nan_to_num(0.0, 0.0, 0.0)
        return self._previous

    def step(self, action: Tensor) -> Step:
        # A task that resets at once has forgotten its age by the time that it sets `time_outs`.
        at_limit = (self.task.progress_buf >= self.max_episode_steps).to(self.device)
        raw, reward, done, extras = self.task.step(action)
        # Every tensor below is new: the task reuses its reward and done buffers.
        obs, done = self._rows(raw), done != 0
        bad = implausible(self.value_limit, obs, reward)
        self.task.reset_buf.masked_fill_(bad.to(self.task.reset_buf.device), 1)
        valid = ~self._resetting & ~bad
        timed_out = done & (extras["time_outs"] != 0 if self.late_reset else at_limit)
        obs = zero_where(bad, obs)
        next_obs = obs
        if self.late_reset:
            self._resetting = done | bad
        else:  # a time-out bootstraps from the last observation that there is
            next_obs = torch.where(done[:, None], self._previous, obs)
            self._resetting = bad
        if self._info_keys is None:
            self._info_keys = [key for key, value in extras.items() if self._loggable(key, value)]
        info = {
            key: zero_where(bad, extras[key].to(self.device).float().expand(self.num_envs))
            for key in self._info_keys
        }
        self._previous = obs
        terminated, truncated = done & ~timed_out & valid, timed_out & valid
        return Step(obs, next_obs, zero_where(bad, reward), terminated, truncated, valid, bad, info)

    def _rows(self, obs: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([obs["obs"], *([obs["states"]] if self.spec.privileged_dim else [])], 1)

    def _loggable(self, key: str, value: Any) -> bool:
        shapes = ((), (self.num_envs,))
        return key != "time_outs" and isinstance(value, Tensor) and tuple(value.shape) in shapes


def upstream_config(
    task_id: str, settings: Mapping[str, Any], num_envs: int, device: str
) -> dict[str, Any]:
    """IsaacGymEnvs' own task config, with `settings` (the `task.kwargs` keys) applied."""
    package = importlib.import_module("isaacgymenvs")  # which registers its resolvers
    setup_globals()
    loader = ConfigLoader(create_config_search_path(str(Path(package.__path__[0]) / "cfg")))
    known = loader.get_group_options("task")
    if task_id not in known:
        raise InputError(
            f"task.id={task_id} is not an IsaacGymEnvs task. {suggest(task_id, known)}"
        )
    overrides = [
        f"task={task_id}",
        "train=AntPPO",  # unused, but not every task has the one that the default names
        f"num_envs={num_envs}",
        f"sim_device={device}",
        f"rl_device={device}",
        f"pipeline={'cpu' if device == 'cpu' else 'gpu'}",
        "headless=true",
    ]
    with hydra_errors():
        task = loader.load_configuration("config", overrides, RunMode.RUN).task
        valid = dict(flatten(plain(task)))
        for key, value in flatten(settings):
            if key not in valid:
                raise InputError(
                    f"task.kwargs.{key}: {task_id} has no such setting. {suggest(key, valid)}"
                )
            OmegaConf.update(task, key, value)
        cfg = plain(task)
    cfg["env"]["numEnvs"] = num_envs  # a few tasks fix theirs
    return cfg


def _seed_globals(seed: int) -> None:
    """IsaacGymEnvs ignores its `seed` argument, and draws from the global generators."""
    seed_globals(seed)
    torch.cuda.manual_seed_all(seed)
