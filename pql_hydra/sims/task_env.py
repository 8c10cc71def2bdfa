"""Makes an environment of a torch task: time limits, resets and exploding worlds."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import Step, implausible, zero_where
from pql_hydra.core.errors import InputError
from pql_hydra.core.spec import EnvSpec
from pql_hydra.tasks.base import MujocoTask, Task


class TaskEnv:
    def __init__(self, task: Task, value_limit: float) -> None:
        self.task, self.value_limit = task, value_limit
        self.physics = task.physics if isinstance(task, MujocoTask) else None
        self.num_envs, self.device = task.num_envs, task.device
        self.max_episode_steps: int | None = task.max_episode_steps
        self.age = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        task.reset(torch.ones_like(self.age, dtype=torch.bool))
        obs, privileged = task.observe(), task.privileged()
        for name, value in (("observe()", obs), ("privileged()", privileged)):
            if value is not None:
                self._require_shape(name, value, 2)
        self.spec = EnvSpec(
            obs.shape[1],
            tuple(map(float, task.action_low)),
            tuple(map(float, task.action_high)),
            0 if privileged is None else privileged.shape[1],
        )

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self.task.generator.manual_seed(seed)
        self.task.reset(torch.ones_like(self.age, dtype=torch.bool))
        self.age.zero_()
        if stagger:
            self.age.random_(self.task.max_episode_steps, generator=self.task.generator)
        return self._observe()

    def step(self, action: Tensor) -> Step:
        reward, terminated, info = self.task.step(action)
        for name, value in {"reward": reward, "terminated": terminated, **info}.items():
            self._require_shape(name, value, 1)
        reward, next_obs = reward.float(), self._observe()
        bad = implausible(self.value_limit, next_obs, reward)
        if self.physics is not None:
            bad |= self.physics.failed | implausible(self.value_limit, self.physics.qvel)
        # On a CPU, looking costs nothing and saves work. On a GPU it would stall the stream.
        on_cpu = self.device.type == "cpu"
        info = {name: zero_where(bad, value.float()) for name, value in info.items()}
        if not on_cpu or bad.any():
            next_obs = zero_where(bad, next_obs)

        self.age += 1
        terminated = terminated.bool() & ~bad
        truncated = (self.age >= self.task.max_episode_steps) & ~terminated & ~bad
        ended, obs = terminated | truncated | bad, next_obs
        if not on_cpu or ended.any():
            self.task.reset(ended)
            self.age.masked_fill_(ended, 0)
            obs = torch.where(ended[:, None], self._observe(), next_obs)
        return Step(obs, next_obs, zero_where(bad, reward), terminated, truncated, ~bad, bad, info)

    def check(self) -> None:
        if self.physics is not None:
            self.physics.check()

    def state_dict(self) -> dict[str, Any]:
        return {
            "age": self.age,
            "generator": self.task.generator.get_state(),
            "task": {k: v for k, v in vars(self.task).items() if isinstance(v, Tensor)},
            "physics": {} if self.physics is None else self.physics.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.age.copy_(state["age"])
        self.task.generator.set_state(state["generator"])
        for name, value in state["task"].items():
            current = getattr(self.task, name, None)
            if isinstance(current, Tensor) and current._base is not None:
                current.copy_(value)  # a view, of the physics perhaps, must stay one
            else:
                setattr(self.task, name, value.to(self.device, copy=True))
        if self.physics is not None:
            self.physics.load_state_dict(state["physics"])

    def close(self) -> None:
        pass

    def _observe(self) -> Tensor:
        """Always a copy, as a task may hand out its own state."""
        parts = [self.task.observe(), self.task.privileged()]
        return torch.cat([part.float() for part in parts if part is not None], 1)

    def _require_shape(self, name: str, value: Tensor, dims: int) -> None:
        if value.dim() != dims or len(value) != self.num_envs:
            wanted = f"[{self.num_envs}{', columns' if dims == 2 else ''}]"
            raise InputError(
                f"{type(self.task).__name__}: {name} has shape {list(value.shape)}, not {wanted}."
            )
