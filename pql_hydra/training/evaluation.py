"""Deterministic evaluation: one episode in each world."""

from __future__ import annotations

import logging
from typing import Any, Callable

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.capture import Job, capture
from pql_hydra.core.env import Env
from pql_hydra.runtime.engine import derive_seed
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.signals import StopRequest
from pql_hydra.training.timers import Every, Sparingly
from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)
CHECK_EVERY = 10  # steps between looks at the device
MAX_STEPS = 100_000  # for tasks with no time limit


class Evaluation(Hook):
    """Always from the same starting states."""

    def __init__(self, trainer: Trainer, stop: StopRequest) -> None:
        self.env, self.progress, self.stop = trainer.eval_env, trainer.progress, stop
        self.seed = derive_seed(trainer.config.seed, "evaluation")
        period, now = trainer.config.eval.every_seconds, self.progress.seconds
        self.timer = Sparingly(self.progress) if period == "auto" else Every(period, now)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if due:
            with self.progress.clock("eval_seconds"):
                result = evaluate(agent, self.env, self.seed, self.stop.check)
            row["eval/return"] = result.pop("return_mean")
            row.update({f"eval/{name}": value for name, value in result.items()})


@torch.no_grad()
def evaluate(
    policy: Callable[[Tensor], Tensor],
    env: Env,
    seed: int,
    on_step: Callable[[Tensor], None] | None = None,
    cuda: Any = None,
) -> dict[str, float]:
    """Run `policy` (raw observations to actions in the task's units) until each world's first
    episode ends. A world that explodes keeps what it had earned.

    `on_step` gets the mask of worlds still running, and may raise to stop. On CUDA, or with a
    stand-in for it in `cuda`, the step is captured if `env` allows it.
    """
    obs = env.reset(seed).clone()
    returns = torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
    lengths, bad, terminated = (torch.zeros_like(returns) for _ in range(3))
    running = torch.ones_like(returns, dtype=torch.bool)
    final: dict[str, Tensor] = {}

    def advance() -> None:
        step = env.step(policy(obs))
        counted = running & step.valid
        returns.add_(step.reward * counted)
        lengths.add_(counted)
        bad.add_(running & step.bad)
        terminated.add_(running & step.terminated)
        for name, value in step.info.items():
            last = final.setdefault(name, torch.zeros_like(value))
            last.copy_(torch.where(counted, value, last))
        running.logical_and_(~(step.terminated | step.truncated | step.bad))
        obs.copy_(step.obs)

    job: Job = advance
    generators = env.capturable_with
    cuda = cuda or (torch.cuda if env.device.type == "cuda" else None)
    for index in range(max(MAX_STEPS, 2 * (env.max_episode_steps or 0))):
        if on_step is not None:
            on_step(running)
        if index == 1 and cuda and generators:  # the first step has loaded the kernels
            job = capture(advance, generators, cuda.Stream(env.device), env.device, cuda)
        job()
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
        "terminated_share": float(terminated.mean()),
        "bad_worlds": int(bad.sum()),
        **{f"final_{name}": float(value.mean()) for name, value in final.items()},
    }
