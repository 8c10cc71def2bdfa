"""Environments that are others with one thing changed."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step
from pql_hydra.core.spec import EnvSpec

SHARED = "spec num_envs device max_episode_steps dt compile_seconds capturable_with drops_time_outs"
CALLS = (
    "render check compile set_run_steps explosion_cause flag_terms "
    "state_dict load_state_dict lasting_state load_lasting_state close"
)


class Wrapper(Env):
    """Passes on whatever a subclass does not define."""

    def __init__(self, env: Env) -> None:
        self.env = env
        for name in f"{SHARED} {CALLS}".split():
            if getattr(type(self), name, None) is getattr(Env, name, None):
                setattr(self, name, getattr(env, name))


def innermost(env: Env) -> Env:
    return innermost(env.env) if isinstance(env, Wrapper) else env


class OnDevice(Wrapper):
    """Lets CPU physics feed an actor on another device."""

    def __init__(self, env: Env, device: torch.device) -> None:
        super().__init__(env)
        self.device, self.capturable_with = device, ()

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        return self.env.reset(seed, stagger).to(self.device)

    def step(self, action: Tensor) -> Step:
        # Fetching the action waits for the actor's stream only. The learners run on.
        return self.env.step(torch.as_tensor(action, device=self.env.device)).map(
            lambda x: x.to(self.device)
        )

    def compile(self, compiler: Any) -> None:
        self.env.compile(functools.partial(compiler, device_type=self.env.device.type))


class Frames:
    """The last few observations, the oldest first. An episode's first fills them all."""

    def __init__(self, num_envs: int, count: int, width: int, device: Any) -> None:
        self.held = torch.zeros(num_envs, count, width, device=device)

    def start(self, frame: Tensor) -> Tensor:
        self.held.copy_(frame[:, None])
        return self.held.flatten(1).clone()

    def followed_by(self, frame: Tensor) -> Tensor:
        return torch.cat([self.held[:, 1:], frame[:, None]], 1)

    def push(self, frame: Tensor, step: Step) -> Tensor:
        fresh = step.starts_episode()
        frames = torch.where(fresh[:, None, None], frame[:, None], self.followed_by(frame))
        self.held.copy_(frames)
        return frames.flatten(1)


class WrapperWithFrames(Wrapper):
    """Its `frames` are part of the environments' state."""

    frames: Frames

    def state_dict(self) -> dict[str, Any] | None:
        state = self.env.state_dict()
        return None if state is None else {"env": state, "frames": self.frames.held}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self.frames.held.copy_(state["frames"])


class History(WrapperWithFrames):
    """The policy's columns of the last `count` steps, then the newest privileged ones."""

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        self.spec = _with_history(env.spec, count)
        self.frames = Frames(env.num_envs, count, env.spec.obs_dim, env.device)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        obs = self.env.reset(seed, stagger)
        return self._row(self.frames.start(self.env.spec.policy_obs(obs)), obs)

    def step(self, action: Tensor) -> Step:
        step, frame_of = self.env.step(action), self.env.spec.policy_obs
        last = self.frames.followed_by(frame_of(step.next_obs)).flatten(1)
        seen = self.frames.push(frame_of(step.obs), step)
        return step._replace(obs=self._row(seen, step.obs), next_obs=self._row(last, step.next_obs))

    def _row(self, frames: Tensor, newest: Tensor) -> Tensor:
        return torch.cat([frames, self.env.spec.privileged_obs(newest)], 1)


def _with_history(spec: EnvSpec, count: int) -> EnvSpec:
    layout = spec.layout.with_history(count)
    return dataclasses.replace(spec, obs_dim=layout.policy.size, layout=layout, leaves=())
