"""Our environments as rsl_rl's VecEnv."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import Env
from pql_hydra.envs.action_bounds import check_bounds
from pql_hydra.imports import require


class RslRlEnv:
    """Observations have the groups `policy` and `critic`, which includes the first. Actions are
    clipped to ±1, which stands for the task's bounds."""

    def __init__(self, env: Env, seed: int = 0, reward_scale: float = 1.0) -> None:
        self._groups = require("tensordict", "bench").TensorDict
        check_bounds(env.spec)
        self.env, self.reward_scale = env, reward_scale
        self.cfg: dict[str, Any] = {}
        self.num_envs, self.num_actions, self.device = env.num_envs, env.spec.action_dim, env.device
        self.max_episode_length = env.max_episode_steps or 1
        #: For rsl_rl to write to. First episodes are already spread over the time limit.
        self.episode_length_buf = torch.zeros(env.num_envs, dtype=torch.long, device=env.device)
        low, high = torch.tensor([env.spec.action_low, env.spec.action_high], device=env.device)
        self._middle, self._reach = (high + low) / 2, (high - low) / 2
        self._rows = env.reset(seed, stagger=True)

    def grouped(self, obs: Tensor) -> Any:
        groups = {"policy": self.env.spec.policy_obs(obs), "critic": obs}
        return self._groups(groups, batch_size=[len(obs)])

    def to_task_units(self, actions: Tensor) -> Tensor:
        return self._middle + self._reach * actions.clamp(-1, 1)

    def get_observations(self) -> Any:
        return self.grouped(self._rows)

    def step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor, dict[str, Any]]:
        step = self.env.step(self.to_task_units(actions))
        # rsl_rl cannot leave a step out. An explosion is a terminal, as it has no state to
        # bootstrap from. Any other step that is no transition is a time-out that stays in place.
        skipped = ~step.valid & ~step.bad
        time_outs = step.truncated | skipped
        final = torch.where(step.valid[:, None], step.next_obs, self._rows)
        self._rows = step.obs
        extras = {"time_outs": time_outs, "final_obs": self.grouped(final)}
        dones = step.terminated | step.bad | time_outs
        return self.get_observations(), self.reward_scale * step.reward, dones, extras
