"""Isaac Lab 2.x and 3.0. Tested against a fake only.

A world resets in the step that ends it. Only 3.0 keeps its last observation: on 2.x, a time-out
has nothing to bootstrap from, so it is no transition.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
from typing import Any, Sequence

import torch
from torch import Tensor

from pql_hydra.core.env import Step, implausible
from pql_hydra.core.errors import InputError, suggest
from pql_hydra.core.imports import import_for
from pql_hydra.envs.managed_worlds import ManagedWorlds, apply_settings
from pql_hydra.envs.settings import TaskSettings


class IsaacLabEnv(ManagedWorlds):
    policy_group = "policy"
    _doomed: Tensor  # the worlds that exploded in the last step

    def __init__(self, task: TaskSettings, num_envs: int, device: str) -> None:
        app, arguments = (
            importlib.import_module("isaaclab.app"),
            {"headless": True, "device": device},
        )
        launch = getattr(app, "launch_simulation", None)
        running = contextlib.ExitStack()
        atexit.register(running.close)  # closing Isaac Sim can end the process
        if launch is None:  # 2.x, whose tasks cannot be imported before Isaac Sim runs
            running.callback(app.AppLauncher(arguments).app.close)
        utils, gym = map(importlib.import_module, ("isaaclab_tasks.utils", "gymnasium"))
        name = import_for(str(task.id))
        known = [key for key, x in gym.registry.items() if "env_cfg_entry_point" in x.kwargs]
        if name not in known:
            raise InputError(f"task.id={task.id} is not an Isaac Lab task. {suggest(name, known)}")
        cfg = utils.parse_env_cfg(name, device=device, num_envs=num_envs)
        apply_settings(cfg, task.kwargs)
        self.keeps_last = hasattr(cfg, "compute_final_obs")
        if self.keeps_last:
            cfg.compute_final_obs = True
        if launch is not None:
            running.enter_context(launch(cfg, arguments))
        self.limit, self.drops_time_outs = task.value_limit, not self.keeps_last
        super().__init__(gym.make(name, cfg=cfg).unwrapped)

    def joint_limits(self, term: Any) -> tuple[Sequence[str], Tensor]:
        limits = self.worlds.scene[term.cfg.asset_name].data.joint_pos_limits
        return term._joint_names, getattr(limits, "torch", limits)[0, term._joint_ids]

    def step(self, action: Tensor) -> Step:
        groups, reward, terminated, truncated, extras = self.worlds.step(action)
        obs, ended = self.rows(groups), terminated | truncated
        if self.worlds.cfg.is_finite_horizon:
            terminated, truncated = ended, torch.zeros_like(ended)
        last, valid = obs, terminated | ~truncated | self.keeps_last
        if "final_obs" in extras:  # whose other rows are stale
            last = torch.where(ended[:, None], self.rows(extras["final_obs"]), obs)
        bad = implausible(self.limit, last, reward)
        # Its time limit resets an exploded world in the next step, which is bad too.
        self.worlds.episode_length_buf.masked_fill_(bad & ~ended, self.max_episode_steps)
        bad, self._doomed = bad | self._doomed, bad & ~ended
        return Step(obs, last, reward, terminated, truncated, valid, bad, self.reward_terms())

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self._doomed = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        return super().reset(seed, stagger)
