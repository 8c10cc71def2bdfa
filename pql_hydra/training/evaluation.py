"""Deterministic evaluation: one episode in each world."""

from __future__ import annotations

import logging
from typing import Any, Callable, Literal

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
STEPS_WITH_NO_LIMIT = 1000
CUT = "Evaluation cut episodes that were still running, so their returns are partial. %s sets when."


class Evaluation(Hook):
    """Always from the same starting states."""

    def __init__(self, trainer: Trainer, stop: StopRequest) -> None:
        self.env, self.progress, self.stop = trainer.eval_env, trainer.progress, stop
        self.keys, self.seed = trainer.config.eval, derive_seed(trainer.config.seed, "evaluation")
        self.running = self._warned = False
        period, now = self.keys.every_seconds, self.progress.seconds
        if self.env is not None:
            self.timer = Sparingly(self.progress) if period == "auto" else Every(period, now)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if not due or self.env is None:
            return
        self.running, limit = True, self.keys.max_episode_steps
        try:
            with self.progress.clock("eval_seconds"):
                result = evaluate(agent, self.env, self.seed, self.stop.check, max_steps=limit)
        finally:
            self.running = False
        if "cut_share" in result and not self._warned:
            self._warned = True
            log.warning(CUT, "eval.max_episode_steps")
        row["eval/return"] = result.pop("return_mean")
        row.update({f"eval/{name}": value for name, value in result.items()})


@torch.no_grad()
def evaluate(
    policy: Callable[[Tensor], Tensor],
    env: Env,
    seed: int,
    on_step: Callable[[Tensor], None] | None = None,
    cuda: Any = None,
    max_steps: int | Literal["auto"] = "auto",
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
    names: list[str] = []
    terms: list[Tensor] = []  # [terms, N] twice: each one's last value, and its sum

    def advance() -> None:
        step = env.step(policy(obs))
        counted = running & step.valid
        returns.add_(step.reward * counted)
        lengths.add_(counted)
        bad.add_(running & step.bad)
        terminated.add_(running & step.terminated)
        if step.info:
            names.extend([] if names else step.info)
            values = torch.stack([step.info[name].double() for name in names])
            terms.extend([] if terms else [torch.zeros_like(values) for _ in range(2)])
            terms[0].copy_(torch.where(counted, values, terms[0]))
            terms[1].add_(values * counted)
        running.logical_and_(~(step.terminated | step.truncated | step.bad))
        obs.copy_(step.obs)

    job: Job = advance
    generators = env.capturable_with
    cuda = cuda or (torch.cuda if env.device.type == "cuda" else None)
    usual = 2 * (env.max_episode_steps or 0) or STEPS_WITH_NO_LIMIT  # some take reset steps too
    for index in range(usual if max_steps == "auto" else max_steps):
        if on_step is not None:
            on_step(running)
        if index == 1 and cuda and generators:  # the first step has loaded the kernels
            job = capture(advance, generators, cuda.Stream(env.device), env.device, cuda)
        job()
        if (index + 1) % CHECK_EVERY == 0 and not running.any():
            break
    env.check()
    last, sums = terms or torch.zeros(2, 0, env.num_envs, device=env.device)
    means = {"final": last.mean(1), "mean": (sums / lengths.clamp(min=1)).mean(1)}
    return {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std(correction=0)),
        "episodes": env.num_envs,
        "length_mean": float(lengths.mean()),
        "terminated_share": float(terminated.mean()),
        "bad_worlds": int(bad.sum()),
        **({"cut_share": float(running.float().mean())} if running.any() else {}),
        **{f"{kind}_{k}": x for kind in means for k, x in zip(names, means[kind].tolist())},
    }
