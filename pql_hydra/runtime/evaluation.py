"""Deterministic evaluation: one episode in each world."""

from __future__ import annotations

import logging
from typing import Callable

import torch
from torch import Tensor

from pql_hydra.core.env import Env

log = logging.getLogger(__name__)
CHECK_EVERY = 10  # steps between looks at the device
MAX_STEPS = 100_000  # for tasks with no time limit


@torch.no_grad()
def evaluate(
    policy: Callable[[Tensor], Tensor],
    env: Env,
    seed: int,
    on_step: Callable[[Tensor], None] | None = None,
) -> dict[str, float]:
    """Run `policy` (raw observations to actions in the task's units) until each world's first
    episode ends. A world that explodes keeps what it had earned.

    `on_step` gets the mask of worlds still running, and may raise to stop.
    """
    obs = env.reset(seed)
    returns = torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
    lengths, bad = torch.zeros_like(returns), torch.zeros_like(returns)
    running = torch.ones_like(returns, dtype=torch.bool)
    final: dict[str, Tensor] = {}
    for index in range(max(MAX_STEPS, 2 * (env.max_episode_steps or 0))):
        if on_step is not None:
            on_step(running)
        step = env.step(policy(obs))
        counted = running & step.valid
        returns += step.reward * counted
        lengths += counted
        bad += running & step.bad
        for name, value in step.info.items():
            final[name] = torch.where(counted, value, final.get(name, torch.zeros_like(value)))
        running = running & ~(step.terminated | step.truncated | step.bad)
        obs = step.obs
        if (index + 1) % CHECK_EVERY == 0 and not running.any():
            break
    else:
        log.warning(
            "Evaluation stopped episodes that were still running after %d steps.", index + 1
        )
    env.check()
    return {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std(correction=0)),
        "episodes": env.num_envs,
        "length_mean": float(lengths.mean()),
        "bad_worlds": int(bad.sum()),
        **{f"final_{name}": float(value.mean()) for name, value in final.items()},
    }
