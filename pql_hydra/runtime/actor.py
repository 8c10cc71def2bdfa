"""The actor of both engines: steps the environments, and hands each step to a recorder."""

from __future__ import annotations

import math
from typing import Any, Callable, Mapping, Sequence

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.compiler import Deferred, can_compile
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.episodes import EpisodeStats
from pql_hydra.runtime.precision import network_precision
from pql_hydra.runtime.recorders import Recorder
from pql_hydra.runtime.snapshots import copy_into


class Actor:
    """`obs` is what `env` gave when it was reset. The actor runs eagerly until `use_compiled`."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        obs: Tensor,
        recorder: Recorder,
        options: EngineOptions,
        noise_correlation: float = 0.0,
    ) -> None:
        self.agent, self.env, self.recorder, self.device = agent, env, recorder, env.device
        self.noise_correlation = noise_correlation
        self.generator = torch.Generator(env.device)
        self.random_actions = False
        self.working = False  # which stays true if the simulator fails
        self.episodes = EpisodeStats(env.num_envs, env.max_episode_steps, env.device)
        self.policy_state = PolicyState(agent, env.num_envs)
        self.obs = obs.clone()
        self.noise = torch.zeros(env.num_envs, env.spec.action_dim, device=env.device)
        self.action = torch.zeros_like(self.noise)  # in [-1, 1]

        # Only the simulator and the random draws stay outside the compiled code.
        self._precision = network_precision(options.mixed_precision, env.device)
        self._act = Deferred(self.act, self.device.type)
        self._act_precisely = self._precision(self._act)
        self._record = Deferred(self.record, self.device.type)
        self._env_functions: list[Deferred] = []
        self._compiles = options.compile and can_compile(self.device.type)
        if self._compiles:
            env.compile(self._defer)

    @torch.no_grad()
    def prepare(self) -> None:
        """Compiles its own and the environment's code for the arguments of the latest step,
        and runs none of it."""
        if self._compiles:
            self._act.example = (torch.empty_like(self.noise),)
            self._precision(self._act.prepare)()
            for function in (self._record, *self._env_functions):
                function.prepare()

    @torch.no_grad()
    def take_example_step(self) -> None:
        """Gives `prepare` a step to go by, where no tick comes before it. Nothing is recorded or
        drawn, and the episodes must then be loaded or restarted."""
        if self._compiles:
            step = self.policy_state.step(self.agent, self.env, self._agents_obs())
            self.episodes.expect(step)
            self._record.example = (_without_obs(step),)

    def use_compiled(self) -> None:
        """From the next step on, if it compiles at all."""
        if self._compiles:
            for function in (self._act, self._record, *self._env_functions):
                function.use_compiled()

    @torch.no_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        self.working = True
        for slots in zip(*self.recorder.columns):
            draw = torch.empty_like(self.noise)
            if self.random_actions:
                action = draw.uniform_(-1, 1, generator=self.generator)
                command = self.agent.to_task_units(action)
            else:
                action, command = self._act_precisely(draw.normal_(generator=self.generator))
            self.action.copy_(action)  # which has one layout, whoever chose it
            step = self.env.step(command)
            self.episodes.expect(step)
            for slot, value in zip(slots, self._record(_without_obs(step))):
                slot.copy_(value)
            self.obs.copy_(step.obs)
        self.working = False

    def act(self, fresh_noise: Tensor) -> tuple[Tensor, Tensor]:
        """An exploring action, in [-1, 1] and in the task's units. Its noise keeps a share of the
        last step's, and tends to a standard normal."""
        kept = self.noise_correlation
        self.noise.mul_(kept).add_(fresh_noise, alpha=math.sqrt(1 - kept**2))
        action = self.policy_state.act(self.agent, self._agents_obs(), self.noise)
        return action, self.agent.to_task_units(action).contiguous()  # as simulators expect

    def record(self, step: Step) -> Sequence[Tensor]:
        self.episodes.add(step)
        self.policy_state.follow(step)
        return self.recorder.record(self.obs, self.action, step)

    def restart_episodes(self, seed: int) -> None:
        self.obs.copy_(self.env.reset(seed, stagger=True))
        self.policy_state.restart()

    def episodes_state(self) -> dict[str, Any] | None:
        """The episodes under way, or None if the simulator cannot save them."""
        env_state = None if self.working else self.env.state_dict()
        if env_state is None:
            return None
        return {
            "env": env_state,
            "obs": self.obs,
            "noise": self.noise,
            "policy_state": self.policy_state.tensors(),
            "episodes": self.episodes.tensors(),
            **self.recorder.state_dict(),
        }

    def load_episodes_state(self, state: Mapping[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self.obs.copy_(state["obs"])
        self.noise.copy_(state["noise"])
        copy_into(self.policy_state.tensors(), state["policy_state"])
        copy_into(self.episodes.tensors(), state["episodes"])
        self.recorder.load_state_dict(state)

    def _agents_obs(self) -> Tensor:
        """Without a teacher's action."""
        return self.obs[:, : self.agent.spec.critic_dim]

    def _defer(self, function: Callable[..., Any], device_type: str | None = None) -> Deferred:
        self._env_functions.append(Deferred(function, device_type or self.device.type))
        return self._env_functions[-1]


def _without_obs(step: Step) -> Step:
    """`obs` is at times the very tensor `next_obs`, and each case would be compiled."""
    return step._replace(obs=step.next_obs)
