"""The training loop, and every way in which it can end."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import threading
import time
from typing import Any, Callable, Sequence

from pql_hydra.cli.command import report_ending
from pql_hydra.errors import TrainingError, known_failures
from pql_hydra.runs.folder import RunFolder, write_json
from pql_hydra.runs.objective import Objective
from pql_hydra.runtime.allocator import collector_paused
from pql_hydra.training.checkpoints import Checkpoints
from pql_hydra.training.console import Console
from pql_hydra.training.evaluation import Evaluation
from pql_hydra.training.health import Health
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.metrics_sink import MetricsSink
from pql_hydra.training.recording import Videos
from pql_hydra.training.signals import Interrupted, StopRequest, handling, raise_interrupted
from pql_hydra.training.stopping import Callback, Stopping
from pql_hydra.training.tensorboard_sink import TensorBoardSink
from pql_hydra.training.trainer import Trainer
from pql_hydra.training.wandb_sink import WandbSink
from pql_hydra.training.watchdog import Watchdog

log = logging.getLogger(__name__)


class Loop:
    """Trains until the budget is spent, in a folder that the caller holds."""

    def __init__(
        self, trainer: Trainer, folder: RunFolder, run_id: str, callbacks: Sequence[Callback] = ()
    ) -> None:
        self.trainer, self.folder, config = trainer, folder, trainer.config
        self.engine, self.progress, self.stop = trainer.engine, trainer.progress, StopRequest()
        self.compile_seconds, trainer.compile_seconds = trainer.compile_seconds, 0.0
        self.startup_seconds = 0.0
        self._evaluated: Row = {}  # the row that evaluated the policy as it is now, if one has
        self._in_tick = self._healthy = False
        self._ending = threading.Lock()  # the watchdog may get there first
        steps = self.engine.counters.env_steps
        self._last_row = steps, self.progress.seconds
        self.health = Health(folder, config.task.value_limit, trainer.env.explosion_cause)
        self.evaluation = Evaluation(trainer, self.stop)
        self.checkpoints = Checkpoints(trainer, folder)
        metrics = MetricsSink(folder.metrics, steps)
        self.console = Console(trainer, folder)
        wandb = WandbSink(config, folder, run_id)
        videos = [Videos(trainer, folder, wandb.video)] if config.logger.video else []
        self.hooks = [self.evaluation, self.health, metrics, self.checkpoints, self.console]
        self.stopping = Stopping(config, callbacks)
        if config.logger.name == "tensorboard":
            self.hooks.append(TensorBoardSink(folder.path / "tensorboard", steps))
        self.hooks += [*videos, wandb, self.stopping]
        resumed = {"resumed at": f"{steps:,} steps"} if steps else {}
        self.console.start({**trainer.describe(), **resumed, "W&B": wandb.status})

    def run(self, startup_seconds: float) -> dict[str, Any]:
        """Returns the summary. An interruption or a failure is recorded, then raised again."""
        self.startup_seconds, hang_seconds = startup_seconds, self.trainer.config.hang_seconds
        error: BaseException | None = None
        watchdog = Watchdog(self.stop, hang_seconds, self._waits_for_simulator, self._exit)
        with handling(self.stop), watchdog.watching():
            try:
                with known_failures():
                    self._train()
            except BaseException as caught:
                error = caught
            with self._ending:
                summary, error = self._end(error)
        if error is not None:
            raise error
        return summary

    def _train(self) -> None:
        timers = {hook: hook.timer for hook in self.hooks if hook.timer}
        ticked = False
        while (done := self.trainer.budget_used) < 1:
            self.stop.check()
            # Here, not after the tick, so that the last tick leads to one row: the final one.
            now, refilling = self.progress.seconds, self.engine.refilling
            due = [hook for hook in timers if ticked and timers[hook].due(now)]
            if self.evaluation.wants_row() and self.evaluation not in due:
                due.append(self.evaluation)
            if due or any(hook.wants_row() for hook in self.hooks):
                self._record(due)
                for hook in timers.keys() & due:
                    timers[hook].done(self.progress.seconds)
                if self.stopping.reason:
                    return
                self.stop.check()
            for hook in self.hooks:
                hook.before_tick(done)
            if self.engine.needs_preparing:
                self._prepare()
            if self.evaluation.needs_preparing(self.engine.counters.env_steps):
                self._compile(self.evaluation.prepare)
            self._tick(done)
            ticked = True
            if refilling:
                self.progress.refill_seconds += self.progress.seconds - now
        self._record([self.evaluation])
        count = self.engine.counters
        has_learned = count.value_updates or count.policy_updates  # perhaps before a resume
        if not has_learned and count.env_steps <= self.engine.first_update_step:
            log.warning(
                "The budget ended before the first update, so nothing was learned. "
                "Updates would have started at step %s.",
                f"{self.engine.first_update_step:,}",
            )

    def _prepare(self) -> None:
        """Outside the training clock. If it does not return, the last save stays the newest."""
        self._in_tick, start = True, time.perf_counter()
        if self.engine.compiled:
            self.console.say("Compiling the tick. Later runs reuse the result.")
            self._compile(self.engine.prepare)
        else:  # eager code loads and allocates much too
            with collector_paused():
                self.engine.prepare()
            self.startup_seconds += time.perf_counter() - start
        self._in_tick = False

    def _compile(self, prepare: Callable[[Callable[[str], None]], None]) -> None:
        start = time.perf_counter()
        with collector_paused(), handling(raise_interrupted):  # it is too long to wait for
            prepare(self.console.compiling)
        self.compile_seconds += time.perf_counter() - start

    def _tick(self, done: float) -> None:
        self._in_tick, self._healthy, self._evaluated = True, False, {}
        with self.progress.clock():
            self.engine.tick(done)
        self._in_tick = False
        if team := self.trainer.team:  # another process may have had a signal
            self.stop.number = self.stop.number or team.signal or None

    def _record(self, due: Sequence[Hook]) -> None:
        """Hand a row to every hook. One that fails ends the run, after the others have had it."""
        errors: list[BaseException] = []
        with contextlib.ExitStack() as stack:
            with self.progress.clock():
                stack.enter_context(self.engine.paused())
            self._in_tick, self._healthy = True, False  # so a state that fails here is not saved
            row = {**self.engine.collect(), **self._speed()}
            self.health.require(row, self.trainer.agent)
            self._in_tick, self._healthy = False, True
            for hook in self.hooks:
                try:
                    with self.progress.clock():
                        hook.on_row(row, self.trainer.agent, hook in due)
                except BaseException as error:
                    errors.append(error)
        if "eval/return" in row:
            self._evaluated = row
        if errors:
            raise errors[0]

    def _waits_for_simulator(self) -> bool:
        stepping = self.engine.in_simulator or self.evaluation.running
        return stepping and not self._ending.locked()

    def _exit(self, reason: BaseException) -> None:
        """On the watchdog's thread, as the main one is held by code that cannot be interrupted."""
        with self._ending:
            status = report_ending(self._end(reason)[1] or reason)
            os._exit(status)

    def _end(self, error: BaseException | None) -> tuple[dict[str, Any], BaseException | None]:
        """Every ending comes through here. Returns the summary, and what to raise."""
        if isinstance(error, TrainingError) and self.stop.number and self.engine.in_simulator:
            error = Interrupted(self.stop.number)  # a scheduler signals the simulator's workers too
        try:
            if self._can_save():
                if not self._healthy:
                    self._record([])
                with self.engine.paused():
                    self.checkpoints.save_last()
        except BaseException as second:
            if isinstance(error, Exception):
                log.warning("The newest state was not saved: %s", second)
            else:
                error = second
        ending: dict[str, Any] = {"status": "finished"}
        if self.stopping.reason:
            ending["stopped_by"] = self.stopping.reason
        if isinstance(error, KeyboardInterrupt):
            ending = {"status": "interrupted", "signal": str(error) or "SIGINT"}
        elif error is not None:
            ending = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
            log.error("The run failed.", exc_info=error)
        self.engine.close()
        summary = self._write_summary(ending)
        for hook in self.hooks:
            hook.on_end(summary)
        return summary, error

    def _can_save(self) -> bool:
        if self.checkpoints.gave_up:
            return False
        if not self._in_tick:
            return True
        return self.engine.abandon_tick()

    def _spent(self) -> Row:
        names = ("env_steps", "value_updates", "policy_updates")
        counters = dataclasses.asdict(self.engine.counters)
        return {**{name: counters[name] for name in names}, "seconds": self.progress.seconds}

    def _speed(self) -> Row:
        row = {**self._spent(), "time/eval_seconds": self.progress.eval_seconds}
        now, busy = (int(row["env_steps"]), row["seconds"]), self.engine.busy_seconds()
        steps, elapsed = now[0] - self._last_row[0], now[1] - self._last_row[1]
        if steps and elapsed > 0:
            row["time/steps_per_second"] = steps / elapsed
            row.update({f"time/{role}_share": spent / elapsed for role, spent in busy.items()})
        self._last_row = now
        return row

    def _write_summary(self, ending: dict[str, Any]) -> dict[str, Any]:
        exploded = self._evaluated.get("eval/exploded_share")
        summary = dict(ending)
        if self.trainer.config.name:
            summary["name"] = self.trainer.config.name
        summary.update(self._spent())
        if self.engine.counters.refill_steps:
            summary["refill_steps"] = self.engine.counters.refill_steps
        summary["eval_return"] = None if exploded else self._evaluated.get("eval/return")
        if exploded:
            summary["exploded_share"] = exploded
        summary["best_eval_return"] = self.progress.best_return
        objective = Objective.of(self.trainer.config.eval)
        if not objective.is_return:
            summary["eval_metric"] = objective.metric
            summary["eval_score"] = objective.score(self._evaluated)
            summary["best_eval_score"] = self.progress.best_score
        summary["startup_seconds"] = self.startup_seconds
        summary["compile_seconds"] = self.compile_seconds
        try:
            self.folder.require_present()
            write_json(self.folder.summary, summary)
        except OSError as error:
            log.warning("Could not write %s: %s", self.folder.summary, error)
        return summary
