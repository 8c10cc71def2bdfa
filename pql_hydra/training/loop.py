"""The training loop, and every way in which it can end."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from typing import Any, Iterator

import torch

from pql_hydra.core.checkpoint import write_checkpoint
from pql_hydra.core.errors import TrainingError
from pql_hydra.runs.folder import RunFolder, write_json
from pql_hydra.runtime.allocator import collector_paused
from pql_hydra.training.reporter import Reporter
from pql_hydra.training.signals import Interrupted, StopRequest, handling, raise_interrupted
from pql_hydra.training.timers import Every, Sparingly
from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)


class Loop:
    """Trains until the budget is spent, in a folder that the caller holds."""

    def __init__(self, trainer: Trainer, folder: RunFolder, reporter: Reporter) -> None:
        self.trainer, self.folder, self.reporter = trainer, folder, reporter
        self.config, self.engine, self.progress = trainer.config, trainer.engine, trainer.progress
        self.stop = StopRequest()
        self.compile_seconds, trainer.compile_seconds = trainer.compile_seconds, 0.0
        self.eval_return: float | None = None  # of the policy as it is now
        self._consistent = True  # False while a tick is half done
        self._last_row = (self.engine.counters.env_steps, self.progress.seconds)
        self._warned_of: set[str] = set()

    def run(self, startup_seconds: float) -> dict[str, Any]:
        """Returns the summary. An interruption or a failure is recorded, then raised again."""
        ending: dict[str, Any] = {"status": "finished"}
        with handling(self.stop):
            try:
                try:
                    self._train()
                    self._record(evaluate=True, save=True)
                    self._warn_if_nothing_was_learned()
                except Interrupted:
                    if self._consistent:
                        self._record(evaluate=False, save=True)
                    raise
            except KeyboardInterrupt as error:
                ending = {"status": "interrupted", "signal": str(error) or "SIGINT"}
                raise
            except BaseException as error:
                ending = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
                log.exception("The run failed.")
                raise
            finally:
                self.engine.executor.close()
                summary = self._write_summary(ending, startup_seconds)
                self.reporter.finish(summary)
        return summary

    def _train(self) -> None:
        config, counters = self.config, self.engine.counters
        now, period = self.progress.seconds, config.eval.every_seconds
        evaluation = Sparingly(self.progress) if period == "auto" else Every(period, now)
        saving = Every(config.checkpoint.every_seconds, now)
        timers = [Every(config.log_every_seconds, now), evaluation, saving]
        ticked = False
        while (done := config.budget_used(counters.env_steps, self.progress.seconds)) < 1:
            self.stop.check()
            # Here, not after the tick, so that the last tick leads to one row: the final one.
            due = [timer for timer in timers if ticked and timer.due(self.progress.seconds)]
            if due:
                self._record(evaluate=evaluation in due, save=saving in due)
                for timer in due:
                    timer.done(self.progress.seconds)
                self.stop.check()
            if self.engine.compiles_next_tick and not self.folder.latest.exists():
                with self.engine.paused():
                    self._save(best=False)
            self._tick(done)
            self.reporter.console.advance(done)
            ticked = True

    def _tick(self, done: float) -> None:
        self._consistent, self.eval_return = False, None
        if self.engine.compiles_next_tick and any(
            x.compiled for x in self.engine.learners.values()
        ):
            self.reporter.console.say("Compiling the tick. Later runs reuse the result.")
            start = time.perf_counter()
            # A signal cuts this short: it is too long to wait for, and has nothing new to save.
            with handling(raise_interrupted), collector_paused():
                self.engine.tick(done)
            self.compile_seconds += time.perf_counter() - start
            self.engine.executor.busy_seconds()
        else:
            with self._clock():
                self.engine.tick(done)
        self._consistent = True

    def _record(self, evaluate: bool, save: bool) -> None:
        """Write a row of metrics. Nothing is saved unless the state has proved finite."""
        with self._clock():
            self.engine.executor.drain()
        with self.engine.paused():
            row = {**self.engine.collect(), **self._speed()}
            self._require_healthy(row)
            improved = False
            try:
                if evaluate:
                    row.update(self._evaluate())
            except Exception:
                save = True  # the run is about to fail, but what it has learned is good
                raise
            finally:
                self.reporter.row(self._finite(row))
                with self._clock():
                    try:
                        improved = "eval/return" in row and self._save_if_best(row["eval/return"])
                    finally:
                        if save:
                            self._save(best=False)
        if improved:
            self.reporter.new_best(self.engine.counters.env_steps)

    def _save_if_best(self, result: float) -> bool:
        best, saved = self.progress.best_return, False
        if best is None or result > best:
            self.progress.best_return = result
            try:
                saved = self._save(best=True)
            finally:
                self.progress.best_return = result if saved else best
        return saved

    def _finite(self, row: dict[str, float]) -> dict[str, float]:
        """A task may log an infinite term, such as the time to a goal that was never reached."""
        left_out = {name for name, value in row.items() if not math.isfinite(value)}
        for name in sorted(left_out - self._warned_of):
            log.warning("%s is not finite, so it is left out of such rows.", name)
        self._warned_of |= left_out
        return {name: value for name, value in row.items() if name not in left_out}

    def _warn_if_nothing_was_learned(self) -> None:
        if self.engine.counters.env_steps <= self.trainer.first_update_step:
            log.warning(
                "The budget ended while replay was still filling, so nothing was learned. "
                "Updates would have started at step %s.",
                f"{self.trainer.first_update_step:,}",
            )

    def _speed(self) -> dict[str, float]:
        counters, seconds = self.engine.counters, self.progress.seconds
        row = {
            "env_steps": counters.env_steps,
            "seconds": seconds,
            "value_updates": counters.value_updates,
            "policy_updates": counters.policy_updates,
            "time/eval_seconds": self.progress.eval_seconds,
        }
        steps, elapsed = counters.env_steps - self._last_row[0], seconds - self._last_row[1]
        busy = self.engine.executor.busy_seconds()
        if steps and elapsed > 0:
            row["time/steps_per_second"] = steps / elapsed
            row.update({f"time/{role}_share": spent / elapsed for role, spent in busy.items()})
        self._last_row = (counters.env_steps, seconds)
        return row

    def _evaluate(self) -> dict[str, float]:
        before = self.progress.seconds
        with self._clock():
            result = self.trainer.evaluate(self.stop.check)
        self.progress.eval_seconds += self.progress.seconds - before
        self.eval_return = result.pop("return_mean")
        return {"eval/return": self.eval_return, **{f"eval/{k}": v for k, v in result.items()}}

    def _require_healthy(self, row: dict[str, float]) -> None:
        learned = (name for name in row if not name.startswith("task/"))
        broken = [name for name in learned if not math.isfinite(row[name])]
        state = self.trainer.agent.state_dict()
        if not broken and not torch.stack([x.isfinite().all() for x in state.values()]).all():
            broken = ["a weight"]
        if broken:
            raise TrainingError(
                f"{broken[0]} is not finite at step {row['env_steps']:,}. {self._last_good()} "
                "A new run with lower learning rates or a lower task.reward_scale may do better."
            )
        bad, limit = int(row["sim/bad_worlds"]), self.config.task.value_limit
        if bad > 0.5 * row["env_steps"]:
            raise TrainingError(
                f"Most steps give values that are not finite or beyond task.value_limit={limit:g}. "
                "Check the task with `python -m pql_hydra.doctor task=...`."
            )
        if bad > 1e-3 * row["env_steps"] and "sim/bad_worlds" not in self._warned_of:
            self._warned_of.add("sim/bad_worlds")
            log.warning(
                "%d steps exploded or passed task.value_limit=%g, and were dropped.", bad, limit
            )

    def _save(self, best: bool) -> bool:
        path = self.folder.best if best else self.folder.latest
        try:
            write_checkpoint(
                path, self.trainer.checkpoint(self.config.checkpoint.replay and not best)
            )
        except OSError as error:
            message = f"Could not write {path} ({error}). {self._last_good()}"
            counters = self.engine.counters
            if (
                self.stop.number
                or self.config.budget_used(counters.env_steps, self.progress.seconds) >= 1
            ):
                raise TrainingError(message) from None
            log.warning("%s Training goes on, and the next save may succeed.", message)
            return False
        return True

    def _last_good(self) -> str:
        if self.folder.latest.exists():
            return f"The last good checkpoint is {self.folder.latest}."
        return "There is no earlier checkpoint."

    def _write_summary(self, ending: dict[str, Any], startup_seconds: float) -> dict[str, Any]:
        counters = self.engine.counters
        summary = {
            **ending,
            "env_steps": counters.env_steps,
            "seconds": self.progress.seconds,
            "value_updates": counters.value_updates,
            "policy_updates": counters.policy_updates,
            "eval_return": self.eval_return,
            "best_eval_return": self.progress.best_return,
            "startup_seconds": startup_seconds,
            "compile_seconds": self.compile_seconds,
        }
        try:
            write_json(self.folder.summary, summary)
        except OSError as error:
            log.warning("Could not write %s: %s", self.folder.summary, error)
        return summary

    @contextlib.contextmanager
    def _clock(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.progress.seconds += time.perf_counter() - start
