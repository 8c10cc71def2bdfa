"""Checks an environment against the protocol, under random actions."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

import torch

from pql_hydra.core.env import Env, Step
from pql_hydra.envs.boundary import STEP_FLAGS


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    terminated: int = 0
    truncated: int = 0
    bad: int = 0
    largest: float = 0.0  # of any observation or reward
    explosion_cause: str | None = None


def check_env(env: Env, steps: int, max_seconds: float = float("inf")) -> Findings:
    found = Findings()
    generator = torch.Generator().manual_seed(0)
    low, high = torch.tensor(env.spec.action_low), torch.tensor(env.spec.action_high)
    obs = env.reset(0, stagger=True)
    if obs.shape != (env.num_envs, env.spec.critic_dim) or not obs.isfinite().all():
        found.problems.append("reset gives observations that are not finite, or of another shape")
    kept: tuple[Step, Step] | None = None
    for _ in range(steps):
        share = torch.rand(env.num_envs, env.spec.action_dim, generator=generator)
        action = (low + share * (high - low)).to(env.device)
        start = time.perf_counter()
        step = env.step(action)
        found.bad += int(step.bad.sum())  # which also waits for the device
        found.seconds += time.perf_counter() - start
        found.problems += _problems(env, step)
        if kept is not None and not all(map(torch.equal, kept[0][:-1], kept[1][:-1])):
            found.problems.append("a step's tensors are overwritten by the next step")
        if found.problems:
            break
        kept = step, step.map(torch.clone)
        found.steps += env.num_envs
        found.terminated += int(step.terminated.sum())
        found.truncated += int(step.truncated.sum())
        peaks = (float(x.abs().max()) for x in (step.next_obs, step.reward))
        found.largest = max(found.largest, *peaks)
        if found.seconds > max_seconds:
            break
    env.check()
    found.explosion_cause = env.explosion_cause()
    return found


def _problems(env: Env, step: Step) -> list[str]:
    rows, column = (env.num_envs, env.spec.critic_dim), (env.num_envs,)
    problems = []
    for name, value in [*zip(Step._fields, step[:-1]), *step.info.items()]:
        shape = rows if name in ("obs", "next_obs") else column
        is_flag = name in STEP_FLAGS and value is getattr(step, name)
        dtype = torch.bool if is_flag else torch.float32
        if (value.shape, value.dtype, value.device.type) != (shape, dtype, env.device.type):
            problems.append(f"{name} is {value.dtype} {[*value.shape]}, not {dtype} {[*shape]}")
        elif not value.isfinite().all():
            problems.append(f"{name} is not finite")
    if problems:
        return problems
    ended = step.terminated | step.truncated
    going_on = step.valid & ~ended
    rules = {
        "an episode is both terminated and truncated": step.terminated & step.truncated,
        "an episode ends on a step that is not valid": (
            step.terminated if env.drops_time_outs else ended
        )
        & ~step.valid,
        "an exploded environment is marked valid": step.bad & step.valid,
        "obs and next_obs differ within an episode": (step.obs != step.next_obs).any(1) & going_on,
    }
    return [problem for problem, broken in rules.items() if broken.any()]
