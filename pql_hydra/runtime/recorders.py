"""What the actor keeps of its steps: n-step transitions for replay, or a rollout."""

from __future__ import annotations

from typing import Any, Mapping, Protocol, Sequence

import torch
from torch import Tensor

from pql_hydra.buffers.ring import pack, row_width
from pql_hydra.buffers.windows import NStepWindows
from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step
from pql_hydra.core.on_policy import Rollout
from pql_hydra.runtime.snapshots import copy_into
from pql_hydra.runtime.statistics import Statistics


class Recorder(Protocol):
    @property
    def columns(self) -> Sequence[Tensor]:
        """What the actor fills in each tick. Each starts [steps, num_envs]."""

    def record(self, obs: Tensor, action: Tensor, step: Step) -> Sequence[Tensor]:
        """This step's entry of each column. It is compiled, and must not read `step.obs`."""

    def state_dict(self) -> dict[str, Any]:
        """What it holds of the episodes under way."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class TransitionRecorder:
    """Stages replay's rows, and updates the normaliser and the reward scale at each step."""

    def __init__(self, agent: Agent, env: Env, steps: int, statistics: Statistics) -> None:
        settings, device = agent.algorithm.settings, env.device
        self.normalizer, self.reward_scale = statistics.normalizer, statistics.reward_scale
        self.windows = NStepWindows(env.spec, env.num_envs, settings.n_step, settings.gamma, device)
        self.rows = torch.zeros(steps, env.num_envs, row_width(env.spec), device=device)
        self.valid = torch.zeros(steps, env.num_envs, dtype=torch.bool, device=device)
        self.columns: Sequence[Tensor] = self.rows, self.valid

    def record(self, obs: Tensor, action: Tensor, step: Step) -> Sequence[Tensor]:
        self.update_statistics(obs, step)
        batch, valid = self.windows.push(obs, action, step)
        return pack(batch), valid

    def update_statistics(self, obs: Tensor, step: Step) -> None:
        self.normalizer.update(obs, step.valid)
        self.reward_scale.update(step.reward, step.valid)

    def state_dict(self) -> dict[str, Any]:
        return {"windows": self.windows.tensors(), "window_steps": int(self.windows.steps)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        copy_into(self.windows.tensors(), state["windows"])
        self.windows.steps.fill_(state["window_steps"])


class RolloutRecorder:
    """Any columns that an observation has beyond the agent's are a teacher's action."""

    def __init__(self, agent: Agent, first_obs: Tensor, steps: int) -> None:
        def zeros(*shape: int) -> Tensor:
            return first_obs.new_zeros(steps, len(first_obs), *shape)

        self.width = agent.spec.critic_dim
        self.rollout = Rollout(
            obs=zeros(self.width),
            action=zeros(agent.spec.action_dim),
            reward=zeros(),
            next_obs=zeros(self.width),
            terminated=zeros().bool(),
            truncated=zeros().bool(),
            valid=zeros().bool(),
            label=zeros(first_obs.shape[1] - self.width),
            state=agent.initial_state(len(first_obs)),
        )
        self.columns = _of_each_step(self.rollout)

    def record(self, obs: Tensor, action: Tensor, step: Step) -> Sequence[Tensor]:
        rollout = Rollout(
            obs=obs[:, : self.width],
            action=action,
            reward=step.reward,
            next_obs=step.next_obs[:, : self.width],
            terminated=step.terminated,
            truncated=step.truncated,
            valid=step.valid,
            label=obs[:, self.width :],
        )
        return _of_each_step(rollout)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        pass


def _of_each_step(rollout: Rollout) -> Sequence[Tensor]:
    return tuple(rollout)[:-1]
