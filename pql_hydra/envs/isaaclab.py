"""Isaac Lab 2.x and 3.0. Tested against a fake only.

An environment resets in the step that ends it. Only 3.0 keeps its last observation, and only for
terms with no history. Otherwise a time-out has nothing to bootstrap from, so it is no transition.
"""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Mapping, Sequence

import torch
from torch import Tensor

from pql_hydra.core.env import Step
from pql_hydra.envs.isaac_sim import launching
from pql_hydra.envs.lab_env import LabEnv, apply_settings, seed_cuda
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError, suggest
from pql_hydra.imports import import_for

# 3.0's selectors. They replace entire parts of a config, so they are no fields of it.
SELECTORS = ("physics", "renderer", "presets")


class IsaacLabEnv(LabEnv):
    policy_group = "policy"
    _awaiting_reset: Tensor  # the environments that exploded in the last step

    def __init__(
        self, task: TaskSettings, num_envs: int, device: str, evaluating: bool = False
    ) -> None:
        app = importlib.import_module("isaaclab.app")
        arguments = {"headless": True, "device": device}
        if hasattr(app, "launch_simulation"):  # 3.0, where the config says what to launch
            name, cfg = _task_config(task, num_envs, device)
            with launching() as running:
                running.enter_context(app.launch_simulation(cfg, arguments))
        else:  # 2.x, whose tasks cannot be imported before Isaac Sim runs
            with launching() as running:
                running.callback(app.AppLauncher(arguments).app.close)
            name, cfg = _task_config(task, num_envs, device)
        has_final_obs = hasattr(cfg, "compute_final_obs")
        if has_final_obs:
            cfg.compute_final_obs = True
        seed_cuda(device)
        lab = importlib.import_module("gymnasium").make(name, cfg=cfg).unwrapped
        super().__init__(lab, task.value_limit, evaluating)
        # Evaluation bootstraps from nothing, and its returns need every step's reward.
        self.drops_time_outs = not evaluating and (not has_final_obs or self._has_history())

    def joint_limits(self, term: Any) -> tuple[Sequence[str], Tensor]:
        limits = self.lab.scene[term.cfg.asset_name].data.joint_pos_limits
        return term._joint_names, getattr(limits, "torch", limits)[0, term._joint_ids]

    def step(self, action: Tensor) -> Step:
        groups, reward, terminated, truncated, extras = self.lab.step(action)
        obs, ended = self.rows(groups), terminated | truncated
        if self.lab.cfg.is_finite_horizon:
            terminated, truncated = ended, torch.zeros_like(ended)
        last, valid = obs, terminated | ~truncated | (not self.drops_time_outs)
        if "final_obs" in extras:  # whose other rows are stale
            last = torch.where(ended[:, None], self.rows(extras["final_obs"]), obs)
        bad = self.exploded(last, reward)
        # Its time limit resets an exploded environment in the next step, which is bad too.
        self.lab.episode_length_buf.masked_fill_(bad & ~ended, self.max_episode_steps)
        bad, self._awaiting_reset = bad | self._awaiting_reset, bad & ~ended
        return Step(obs, last, reward, terminated, truncated, valid, bad, self.reward_terms())

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self._awaiting_reset = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        return super().reset(seed, stagger)

    def _has_history(self) -> bool:
        """`final_obs` is computed without adding to a term's history, so that is one step old."""
        manager = getattr(self.lab, "observation_manager", None)
        if manager is None:
            return False
        terms = [term for group in self._groups for term in manager._group_obs_term_cfgs[group]]
        return any(getattr(term, "history_length", 0) for term in terms)


def _task_config(task: TaskSettings, num_envs: int, device: str) -> tuple[str, Any]:
    """The registered id, and its config with `task.kwargs` applied."""
    parse = importlib.import_module("isaaclab_tasks.utils").parse_env_cfg  # which registers them
    name, registry = import_for(str(task.id)), importlib.import_module("gymnasium").registry
    known = [key for key, spec in registry.items() if "env_cfg_entry_point" in spec.kwargs]
    if name not in known:
        raise InputError(f"task.id={task.id} is not an Isaac Lab task. {suggest(name, known)}")
    settings = dict(task.kwargs)
    keys: dict[str, Any] = {"device": device, "num_envs": num_envs}
    if "overrides" in inspect.signature(parse).parameters:
        keys["overrides"] = _overrides({key: settings.pop(key, None) for key in SELECTORS})
    try:
        cfg = parse(name, **keys)
    except ValueError as error:
        if not keys.get("overrides"):
            raise
        raise InputError(f"task.kwargs: {' '.join(keys['overrides'])}: {error}") from None
    for key in SELECTORS:
        if key in settings and not hasattr(cfg, key):
            raise InputError(f"task.kwargs.{key} needs the release of Isaac Lab 3.0, or later.")
    apply_settings(cfg, settings)
    return name, cfg


def _overrides(selected: Mapping[str, Any]) -> list[str]:
    """As Isaac Lab's own command line has them."""
    return [
        f"{key}={','.join(map(str, names)) if isinstance(names, list) else names}"
        for key, names in selected.items()
        if names
    ]
