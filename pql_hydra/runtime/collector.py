"""The on-policy actor: steps the worlds through one rollout."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step
from pql_hydra.core.on_policy import Rollout
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.compiler import compiled_or_eager
from pql_hydra.runtime.episodes import EpisodeStats
from pql_hydra.runtime.precision import Function
from pql_hydra.runtime.snapshots import copy_into


class Collector:
    """Any columns that the worlds' observations have beyond the agent's are labels."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        horizon: int,
        seed: int,
        precision: Callable[[Function], Function],
    ) -> None:
        self.agent, self.env, self.generator = agent, env, torch.Generator(env.device)
        self.episodes = EpisodeStats(env.num_envs, env.max_episode_steps, env.device)
        self.obs = env.reset(seed, stagger=True).clone()
        self.working = False  # which stays true if the simulator fails

        def zeros(*shape: int) -> Tensor:
            return self.obs.new_zeros(horizon, env.num_envs, *shape)

        self.width = width = agent.spec.critic_dim
        self.rollout = Rollout(
            zeros(width), zeros(agent.spec.action_dim), zeros(), zeros(width),
            zeros().bool(), zeros().bool(), zeros().bool(), zeros(self.obs.shape[1] - width),
        )  # fmt: skip
        self._precision = precision
        self._act = precision(self.act)
        self._count: Callable[..., Any] = self.episodes.add

    def compile(self) -> None:
        compiler = functools.partial(compiled_or_eager, device_type=self.env.device.type)
        self._act, self._count = self._precision(compiler(self.act)), compiler(self.episodes.add)
        self.env.compile(compiler)

    @torch.no_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        self.working, width = True, self.width
        for slots in zip(*self.rollout):
            action, command = self._act(
                torch.empty_like(slots[1]).normal_(generator=self.generator)
            )
            step: Step = self.env.step(command)
            self.episodes.expect(step)
            self._count(step)
            values = Rollout(
                self.obs[:, :width], action, step.reward, step.next_obs[:, :width],
                step.terminated, step.truncated, step.valid, self.obs[:, width:],
            )  # fmt: skip
            for slot, value in zip(slots, values):
                slot.copy_(value)
            self.obs.copy_(step.obs)
        self.working = False

    def act(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        agent = self.agent
        action = agent.algorithm.explore(agent.normalizer(self.obs[:, : agent.spec.obs_dim]), noise)
        return action, agent.to_task_units(action).contiguous()

    def worlds_state(self) -> dict[str, Any] | None:
        """The episodes under way, or None if the simulator cannot save them."""
        state = None if self.working else self.env.state_dict()
        ours = {"obs": self.obs, "episodes": self.episodes.tensors()}
        return None if state is None else {"env": state, **ours}

    def load_worlds_state(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self.obs.copy_(state["obs"])
        copy_into(self.episodes.tensors(), state["episodes"])
