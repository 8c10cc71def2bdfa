"""The actor: steps the worlds, and stages n-step transitions for replay."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, Callable, Literal

import torch
from torch import Tensor

from pql_hydra.buffers.ring import pack, row_width
from pql_hydra.buffers.windows import NStepWindows
from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.compiler import compiled_or_eager
from pql_hydra.runtime.episodes import EpisodeStats
from pql_hydra.runtime.precision import Function
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.snapshots import copy_into


class Actor:
    """Owns the worlds and the normaliser. Acts with its own snapshot of the policy."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        steps_per_tick: int,
        reward_scale: float | Literal["auto"],
        seed: int,
        precision: Callable[[Function], Function],
    ) -> None:
        self.env, self.device = env, env.device
        self.fixed_reward_scale = None if reward_scale == "auto" else reward_scale
        self.reward_scale = RewardScale().to(env.device)  # stays at 1 beside a fixed one
        self.agent = copy.deepcopy(agent).to(env.device)
        self.generator = torch.Generator(env.device)
        self.random_actions = False
        self.working = False  # which stays true if the simulator fails
        cfg = agent.algorithm.settings
        self.windows = NStepWindows(env.spec, env.num_envs, cfg.n_step, cfg.gamma, env.device)
        self.episodes = EpisodeStats(env.num_envs, env.max_episode_steps, env.device)
        shape = (steps_per_tick, env.num_envs)
        self.staged = torch.zeros(*shape, row_width(env.spec), device=env.device)
        self.staged_valid = torch.zeros(shape, dtype=torch.bool, device=env.device)
        self.obs = env.reset(seed, stagger=True).clone()
        self.noise = torch.zeros(env.num_envs, env.spec.action_dim, device=env.device)
        self._precision = precision
        self._act = precision(self.act)
        self._record: Callable[..., Any] = self.record

    def compile(self) -> None:
        """From the next step on. Only the simulator and the random draws stay outside."""
        compiler = functools.partial(compiled_or_eager, device_type=self.device.type)
        self._act, self._record = self._precision(compiler(self.act)), compiler(self.record)
        self.env.compile(compiler)

    @torch.no_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        self.working = True
        for staged, keep in zip(self.staged, self.staged_valid):
            draw = torch.empty_like(self.noise)
            if self.random_actions:
                action = draw.uniform_(-1, 1, generator=self.generator)
                command = self.agent.to_task_units(action)
            else:
                action, command = self._act(draw.normal_(generator=self.generator))
            step = self.env.step(command)
            self.episodes.expect(step)
            # `obs` is at times the very tensor `next_obs`, and each case would be compiled.
            rows, valid = self._record(action, step._replace(obs=step.next_obs))
            staged.copy_(rows)
            keep.copy_(valid)
            self.obs.copy_(step.obs)
        self.working = False

    def act(self, fresh: Tensor) -> tuple[Tensor, Tensor]:
        """An exploring action, in [-1, 1] and in the task's units. Its noise keeps a share of the
        last step's, and tends to a standard normal."""
        kept = self.agent.algorithm.settings.noise_correlation
        self.noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
        action = self.agent.algorithm.explore(self.agent.normalizer(self.obs), self.noise)
        return action, self.agent.to_task_units(action).contiguous()  # as simulators expect

    def record(self, action: Tensor, step: Step) -> tuple[Tensor, Tensor]:
        """The replay rows that `step` completes, and which of them to keep."""
        self.agent.normalizer.update(self.obs, step.valid)
        self.episodes.add(step)
        if self.fixed_reward_scale is None:
            self.reward_scale.update(step.reward, step.valid)
        else:
            step = step._replace(reward=step.reward * self.fixed_reward_scale)
        batch, valid = self.windows.push(self.obs, action, step)
        return pack(batch), valid

    def worlds_state(self) -> dict[str, Any] | None:
        """The episodes under way, or None if the simulator cannot save them."""
        env_state = None if self.working else self.env.state_dict()
        if env_state is None:
            return None
        return {
            "env": env_state,
            "obs": self.obs,
            "noise": self.noise,
            "windows": self.windows.tensors(),
            "window_steps": int(self.windows.steps),
            "episodes": self.episodes.tensors(),
        }

    def load_worlds_state(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self.obs.copy_(state["obs"])
        self.noise.copy_(state["noise"])
        copy_into(self.windows.tensors(), state["windows"])
        self.windows.steps.fill_(state["window_steps"])
        copy_into(self.episodes.tensors(), state["episodes"])
