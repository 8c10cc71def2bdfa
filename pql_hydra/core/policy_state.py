"""What a loop over environments keeps between two calls of `Agent.act`."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step, zero_where


class PolicyState:
    """Written in place, so that a loop can be captured. For a plain policy it does no work."""

    def __init__(self, agent: Agent, num_envs: int) -> None:
        self.is_empty = agent.state_size == 0
        self.state = agent.initial_state(num_envs)
        self.reset = torch.ones(num_envs, dtype=torch.bool, device=self.state.device)

    def act(self, agent: Agent, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Actions in [-1, 1], which explore if there is `noise`."""
        action, next_state = agent.act(obs, self.state, self.reset, noise)
        if not self.is_empty:
            self.state.copy_(next_state.detach())
        return action

    def follow(self, step: Step) -> None:
        """Call after each step of the environments."""
        if not self.is_empty:
            self.reset.copy_(step.starts_episode())

    def step(self, agent: Agent, env: Env, obs: Tensor) -> Step:
        """One step of `env` under the deterministic policy."""
        step = env.step(agent.to_task_units(self.act(agent, obs)))
        self.follow(step)
        return step

    def current(self) -> Tensor:
        """The state that the next action starts from."""
        return zero_where(self.reset, self.state)

    def restart(self) -> None:
        """Call after a reset of all the environments."""
        self.reset.fill_(True)

    def tensors(self) -> dict[str, Tensor]:
        """What an exact resume needs."""
        return {} if self.is_empty else {"state": self.state, "reset": self.reset}
