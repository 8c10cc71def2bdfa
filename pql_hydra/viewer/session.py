"""One world that a person watches and steers."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env
from pql_hydra.core.errors import InputError
from pql_hydra.envs.wrappers import innermost
from pql_hydra.runs.loading import load_saved
from pql_hydra.tasks.legged.robot import LeggedTask

log = logging.getLogger(__name__)


class Session:
    """Without a checkpoint, the action is the middle of its range, or random."""

    def __init__(self, env: Env, checkpoint: Path | None, seed: int) -> None:
        self.env, self.checkpoint, self.seed = env, checkpoint, seed
        self.task: Any = getattr(innermost(env), "task", None)
        self.physics: Any = getattr(self.task, "physics", None)
        self.takes_commands = isinstance(self.task, LeggedTask)
        self.command: list[float] | None = None  # in place of the task's own
        self.agent: Agent | None = None
        self.random_actions, self.policy = False, "untrained"
        self._generator, self._read_at = torch.Generator().manual_seed(seed), -1
        if checkpoint is None:
            env.spec.check_bounds()
        self.follow()
        self.reset()

    def follow(self) -> None:
        """Take the checkpoint's weights, if they are newer. A bad file leaves the old ones."""
        if self.checkpoint is None:
            return
        try:
            if (changed := self.checkpoint.stat().st_mtime_ns) == self._read_at:
                return
            self._read_at = changed
            agent, content = load_saved(self.checkpoint)
            if agent.spec.describe() != self.env.spec.describe():
                raise InputError(
                    f"The checkpoint is for other dimensions: {agent.spec.describe()}, but the "
                    f"task now has {self.env.spec.describe()}."
                )
        except (InputError, OSError) as error:
            if self.agent is None:
                raise
            if isinstance(error, InputError):
                log.warning("%s The earlier weights stay.", error)
            return
        steps = (content.get("engine") or content["lineage"])["counters"]["env_steps"]
        self.agent, self.policy = agent, f"after {steps:,} steps"

    def reset(self) -> None:
        self.obs, self.seed = self.env.reset(self.seed), self.seed + 1
        self.steps, self.total = 0, 0.0
        self.terms: dict[str, float] = {}

    @torch.no_grad()
    def step(self) -> None:
        if self.takes_commands:
            self.task.muted = () if self.command is None else ("commands",)
            if self.command is not None:
                self.task.command = torch.tensor([self.command], dtype=torch.float32)
        if self.agent is not None:
            action = self.agent(self.obs)
        else:
            low, high = torch.tensor([[self.env.spec.action_low], [self.env.spec.action_high]])
            share = torch.rand(low.shape, generator=self._generator) if self.random_actions else 0.5
            action = low + share * (high - low)
        step = self.env.step(action)
        self.obs, self.steps, self.total = step.obs, self.steps + 1, self.total + float(step.reward)
        self.terms = {name: float(x) for name, x in {"reward": step.reward, **step.info}.items()}
        if step.terminated or step.truncated or step.bad:
            self.steps, self.total = 0, 0.0

    def push(self, speed: float) -> None:
        """The first free body, in a random level direction. Without one, every joint."""
        model, qvel = self.physics.model, self.physics.qvel[0]
        draws = torch.rand(len(qvel), generator=self._generator)
        if len(free := model.jnt_dofadr[model.jnt_type == 0]):
            angle = 2 * math.pi * draws[0]
            qvel[free[0] : free[0] + 2] += speed * torch.stack([angle.cos(), angle.sin()])
        else:
            qvel += speed * (2 * draws - 1)

    def readings(self) -> dict[str, str]:
        found = {"policy": self.policy, "step": str(self.steps), "return": f"{self.total:.1f}"}
        if self.takes_commands:
            vectors = {"position": self.physics.qpos[0, :2], "command": self.task.command[0]}
            vectors["velocity"] = self.task.velocity[0, :2]
            found.update({k: " ".join(f"{x:.2f}" for x in v.tolist()) for k, v in vectors.items()})
        return found
