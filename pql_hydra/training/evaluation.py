"""Deterministic evaluation: one episode in each environment."""

from __future__ import annotations

import functools
import logging
from typing import Any, Callable, Literal, Union

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import STEPS_WITH_NO_LIMIT, Env, Step
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.runs.evaluations import GRID
from pql_hydra.runtime.capture import Job, capture
from pql_hydra.runtime.engine import derive_seed
from pql_hydra.training.evaluation_grid import grid_period, points_within
from pql_hydra.training.evaluation_step import EvaluationStep
from pql_hydra.training.evaluation_tally import Tally
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.signals import StopRequest
from pql_hydra.training.timers import EvaluationTimer, Every
from pql_hydra.training.trainer import Trainer

Policy = Union[Agent, EvaluationStep, Callable[[Tensor], Tensor]]
log = logging.getLogger(__name__)
GAP_IN_GRID = 60.0  # seconds with no evaluation, after which one is made between two points
CHECK_EVERY = 10  # steps between looks at the device
CUT = "Evaluation cut episodes that were still running, so their returns are partial. %s sets when."
NO_METRIC = (
    "This evaluation has no %s, so it cannot choose best.pt or stop the run. The task may not have "
    "reported that term, and only a flag, which is always 0 or 1, has a share."
)


class Evaluation(Hook):
    """Always from the same starting states."""

    def __init__(self, trainer: Trainer, stop: StopRequest) -> None:
        self.env, self.progress, self.stop = trainer.eval_env, trainer.progress, stop
        self.keys, self.seed = trainer.config.eval, derive_seed(trainer.config.seed, "evaluation")
        self.step, self.cuda_graphs = trainer.evaluation_step, trainer.config.cuda_graphs
        self.running = self._warned_of_cut = self._warned_of_explosions = False
        self._warned_of_metric = False
        self.trainer, self.period = trainer, grid_period(trainer.config) if self.env else None
        if self.env is not None:
            self.timer = self._timer()

    def _timer(self) -> Every | None:
        if self.keys.every_seconds != "auto":
            return Every(self.keys.every_seconds, self.progress.seconds)
        if self.period is None:
            return EvaluationTimer(self.progress)
        if self.keys.every_steps == "auto":  # whose points may be hours apart
            return EvaluationTimer(self.progress, GAP_IN_GRID)
        return None

    def wants_row(self) -> bool:
        return bool(self._grid_points())

    def _grid_points(self) -> range:
        """Those that the policy of this moment stands for: it is the newest there is until the
        next tick ends. The end of a budget of steps is a point too."""
        if self.period is None:
            return range(0)
        steps, budget = self.trainer.charged[0], self.trainer.config.max_steps
        if budget is not None and steps >= budget:
            is_in_last_tick = steps - budget < self.trainer.engine.steps_per_tick
            return range(budget, budget + 1) if is_in_last_tick else range(0)
        stop = steps + self.trainer.engine.steps_per_tick
        start = max(steps, self.progress.grid_from)
        return points_within(start, min(stop, budget or stop), self.period)

    def needs_preparing(self, env_steps: int) -> bool:
        return self.step is not None and self.step.needs_preparing(env_steps)

    def prepare(self, announce: Callable[[str], None]) -> None:
        assert self.step is not None
        self.step.prepare(announce)
        if isinstance(self.timer, EvaluationTimer):
            self.timer.forget_cost()

    def _between_steps(self, *_: Any) -> None:
        self.stop.check()
        if self.trainer.team:
            self.trainer.team.keep_waiting()

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if not due or self.env is None or self.step is None:
            return
        self.running, limit = True, self.keys.max_episode_steps
        try:
            with self.progress.clock("eval_seconds"):
                result = evaluate(
                    self.step,
                    self.env,
                    self.seed,
                    self._between_steps,
                    max_steps=limit,
                    run_steps=int(row["env_steps"]),
                    cuda_graphs=self.cuda_graphs,
                )
        finally:
            self.running = False
        if "cut_share" in result and not self._warned_of_cut:
            self._warned_of_cut = True
            log.warning(CUT, "eval.max_episode_steps")
        if result["exploded_share"] and not self._warned_of_explosions:
            self._warned_of_explosions = True
            warn_of_explosions(result, self.env)
        row["eval/return"] = result.pop("return_mean")
        row.update({f"eval/{name}": value for name, value in result.items()})
        if not (
            f"eval/{self.keys.metric}" in row or result["exploded_share"] or self._warned_of_metric
        ):
            self._warned_of_metric = True
            log.warning(NO_METRIC, self.keys.metric)
        if points := self._grid_points():
            row.update(zip(GRID, (points[0], points[-1], points.step)))
            self.progress.grid_from = points[-1] + 1


def warn_of_explosions(result: dict[str, float], env: Env) -> None:
    """For a result of `evaluate` that has some, while `env` is still open."""
    cause = env.explosion_cause()
    log.warning(
        "%d of %d evaluation episodes exploded, and count as failures.%s",
        result["bad_worlds"],
        result["episodes"],
        f" In the latest, {cause}." if cause else "",
    )


@torch.no_grad()
def evaluate(
    policy: Policy,
    env: Env,
    seed: int,
    on_step: Callable[[Tensor], None] | None = None,
    cuda: Any = None,
    max_steps: int | Literal["auto"] = "auto",
    *,
    run_steps: int = 0,
    cuda_graphs: bool = True,
) -> dict[str, float]:
    """Run `policy` (an agent, or a function from raw observations to actions in the task's units)
    until each environment's first episode ends. `run_steps` is how many transitions the policy was
    trained on.

    `on_step` gets the mask of environments still running, and may raise to stop. On CUDA, or with
    a stand-in for it in `cuda`, the step is captured if `env` and `cuda_graphs` allow it.
    """
    env.set_run_steps(run_steps)
    obs = env.reset(seed).clone()
    tally = Tally(env.num_envs, env.device)
    step_from = _stepper(policy, env)

    def advance() -> None:
        step = step_from(obs)
        tally.add(step)
        obs.copy_(step.obs)

    job: Job = advance
    generators = env.capturable_with if cuda_graphs else ()
    cuda = cuda or (torch.cuda if env.device.type == "cuda" else None)
    if max_steps == "auto":  # some simulators take reset steps too
        max_steps = 2 * env.max_episode_steps if env.max_episode_steps else STEPS_WITH_NO_LIMIT
    for index in range(max_steps):
        if on_step is not None:
            on_step(tally.running)
        if index == 1 and cuda and generators:  # the first step has loaded the kernels
            job = capture(advance, generators, _stream(cuda, env.device), env.device, cuda)
        job()
        if (index + 1) % CHECK_EVERY == 0 and not tally.running.any():
            break
    env.check()
    return tally.result(min(max_steps, env.max_episode_steps or max_steps), env.flag_terms())


def _stepper(policy: Policy, env: Env) -> Callable[[Tensor], Step]:
    if isinstance(policy, EvaluationStep):
        return functools.partial(policy, PolicyState(policy.agent, env.num_envs))
    if isinstance(policy, Agent):
        return functools.partial(PolicyState(policy, env.num_envs).step, policy, env)
    return lambda obs: env.step(policy(obs))


@functools.lru_cache(maxsize=None)
def _stream(cuda: Any, device: torch.device) -> Any:
    """Made once. torch hands out streams from a pool of 32, so a new one for each evaluation would
    in time be a role's, and freeing the graph would free that role's cuBLAS workspace."""
    return cuda.Stream(device)
