"""mjlab's own tasks."""

from __future__ import annotations

import contextlib
import importlib
import io
from typing import Any, Sequence

import torch
from torch import Tensor

from pql_hydra.core.env import Step
from pql_hydra.envs.lab_env import LabEnv, apply_settings, seed_cuda
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError, suggest
from pql_hydra.imports import import_for


class MjlabEnv(LabEnv):
    """Resets the environments itself, as mjlab's own reset would hide their last observations."""

    policy_group = "actor"

    def __init__(
        self, task: TaskSettings, num_envs: int, device: str, evaluating: bool = False
    ) -> None:
        importlib.import_module("mjlab.tasks")  # which registers them
        registry, name = importlib.import_module("mjlab.tasks.registry"), import_for(str(task.id))
        if name not in (known := registry.list_tasks()):
            raise InputError(f"task.id={task.id} is not an mjlab task. {suggest(name, known)}")
        cfg = registry.load_env_cfg(name)
        apply_settings(cfg, task.kwargs)
        cfg.scene.num_envs, cfg.auto_reset = num_envs, False
        for command in (cfg.commands or {}).values():
            # Motion tracking would start more often where earlier evaluations have failed.
            if evaluating and getattr(command, "sampling_mode", None) == "adaptive":
                command.sampling_mode = "uniform"
        seed_cuda(device)
        with contextlib.redirect_stdout(io.StringIO()):  # pages of tables
            lab = importlib.import_module("mjlab.envs").ManagerBasedRlEnv(cfg, device)
            super().__init__(lab, task.value_limit, evaluating)

    def joint_limits(self, term: Any) -> tuple[Sequence[str], Tensor]:
        robot = self.lab.scene[term.cfg.entity_name]
        return term.target_names, robot.data.joint_pos_limits[0, term.target_ids]

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        with contextlib.redirect_stdout(io.StringIO()):
            return super().reset(seed, stagger)

    def step(self, action: Tensor) -> Step:
        groups, *outcome, _ = self.lab.step(action)
        reward, terminated, truncated = (x.clone() for x in outcome)
        obs = last = self.rows(groups)
        bad, terms = self.exploded(last, reward), self.reward_terms()
        ended = terminated | truncated | bad
        if len(ids := ended.nonzero()[:, 0]):
            obs = torch.where(ended[:, None], self.rows(self.lab.reset(env_ids=ids)[0]), last)
        if self.lab.cfg.is_finite_horizon:
            terminated |= truncated
        return Step(obs, last, reward, terminated, truncated, ~bad, bad, terms)
