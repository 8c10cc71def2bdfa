"""The actor: steps the worlds, and stages n-step transitions for replay."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env
from pql_hydra.replay.rows import pack, row_width
from pql_hydra.replay.windows import NStepWindows
from pql_hydra.runtime.episodes import EpisodeStats
from pql_hydra.runtime.snapshots import copy_into


class Actor:
    """Owns the worlds and the normaliser. Acts with its own snapshot of the policy."""

    def __init__(
        self, agent: Agent, env: Env, steps_per_tick: int, reward_scale: float, seed: int
    ) -> None:
        self.env, self.device, self.reward_scale = env, env.device, reward_scale
        self.agent = copy.deepcopy(agent).to(env.device)
        self.generator = torch.Generator(env.device)
        self.random_actions = False
        cfg = agent.algorithm.settings
        self.windows = NStepWindows(env.spec, env.num_envs, cfg.n_step, cfg.gamma, env.device)
        self.episodes = EpisodeStats(env.num_envs, env.max_episode_steps, env.device)
        shape = (steps_per_tick, env.num_envs)
        self.staged = torch.zeros(*shape, row_width(env.spec), device=env.device)
        self.staged_valid = torch.zeros(shape, dtype=torch.bool, device=env.device)
        self.obs = env.reset(seed, stagger=True).clone()
        self.noise = torch.zeros(env.num_envs, env.spec.action_dim, device=env.device)

    @torch.no_grad()
    def work(self) -> None:
        for rows, keep in zip(self.staged, self.staged_valid):
            if self.random_actions:
                action = torch.empty_like(self.noise).uniform_(-1, 1, generator=self.generator)
            else:
                noise = self._next_noise()
                action = self.agent.algorithm.explore(self.agent.normalizer(self.obs), noise)
            step = self.env.step(self.agent.to_task_units(action))
            self.agent.normalizer.update(self.obs, step.valid)
            self.episodes.add(step)
            scaled = step._replace(reward=step.reward * self.reward_scale)
            batch, valid = self.windows.push(self.obs, action, scaled)
            pack(batch, out=rows)
            keep.copy_(valid)
            self.obs.copy_(step.obs)

    def _next_noise(self) -> Tensor:
        """Tends to a standard normal. Noise that lasts a few steps moves a limb; fresh noise
        at every step only shakes it."""
        kept = self.agent.algorithm.settings.noise_correlation
        fresh = torch.empty_like(self.noise).normal_(generator=self.generator)
        return self.noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))

    def worlds_state(self) -> dict[str, Any] | None:
        """The episodes under way, or None if the simulator cannot save them."""
        env_state = self.env.state_dict()
        if env_state is None:
            return None
        return {
            "env": env_state,
            "obs": self.obs,
            "noise": self.noise,
            "windows": self.windows.tensors(),
            "window_steps": self.windows.steps,
            "episodes": self.episodes.tensors(),
        }

    def load_worlds_state(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self.obs.copy_(state["obs"])
        self.noise.copy_(state["noise"])
        copy_into(self.windows.tensors(), state["windows"])
        self.windows.steps = state["window_steps"]
        copy_into(self.episodes.tensors(), state["episodes"])
