"""The training loop, and every way in which it can end."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from typing import Any, Sequence

from pql_hydra.runs.folder import RunFolder, write_json
from pql_hydra.runtime.allocator import collector_paused
from pql_hydra.training.checkpoints import Checkpoints
from pql_hydra.training.console import Console
from pql_hydra.training.evaluation import Evaluation
from pql_hydra.training.health import Health
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.metrics_sink import MetricsSink
from pql_hydra.training.recording import Videos
from pql_hydra.training.signals import Interrupted, StopRequest, handling, raise_interrupted
from pql_hydra.training.trainer import Trainer
from pql_hydra.training.wandb_sink import WandbSink

log = logging.getLogger(__name__)


class Loop:
    """Trains until the budget is spent, in a folder that the caller holds."""

    def __init__(self, trainer: Trainer, folder: RunFolder, run_id: str) -> None:
        self.trainer, self.folder, config = trainer, folder, trainer.config
        self.engine, self.progress, self.stop = trainer.engine, trainer.progress, StopRequest()
        self.compile_seconds, trainer.compile_seconds = trainer.compile_seconds, 0.0
        self.eval_return: float | None = None  # of the policy as it is now
        self._consistent = True  # False while a tick is half done
        self._last_row = steps, seconds = self.engine.counters.env_steps, self.progress.seconds
        self.health = Health(folder, config.task.value_limit)
        self.console, wandb = Console(config, folder, seconds), WandbSink(config, folder, run_id)
        self.hooks = [
            *(Evaluation(trainer, self.stop), self.health, MetricsSink(folder.metrics, steps)),
            *(self.console, Checkpoints(trainer, folder, self.stop)),
            *([Videos(folder, self.progress, wandb.video)] if config.logger.video else []),
            wandb,
        ]
        resumed = {"resumed at": f"{steps:,} steps"} if steps else {}
        self.console.start({**trainer.describe(), **resumed, "W&B": wandb.status})

    def run(self, startup_seconds: float) -> dict[str, Any]:
        """Returns the summary. An interruption or a failure is recorded, then raised again."""
        ending: dict[str, Any] = {"status": "finished"}
        with handling(self.stop):
            try:
                try:
                    self._train()
                except Interrupted:
                    if self._consistent:
                        self._record([hook for hook in self.hooks if hook.saves_work])
                    raise
            except KeyboardInterrupt as error:
                ending = {"status": "interrupted", "signal": str(error) or "SIGINT"}
                raise
            except BaseException as error:
                ending = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
                log.exception("The run failed.")
                raise
            finally:
                self.engine.close()
                summary = self._write_summary(ending, startup_seconds)
                for hook in self.hooks:
                    hook.on_end(summary)
        return summary

    def _train(self) -> None:
        timers = {hook: hook.timer for hook in self.hooks if hook.timer}
        ticked = False
        while (done := self.trainer.budget_used) < 1:
            self.stop.check()
            # Here, not after the tick, so that the last tick leads to one row: the final one.
            if due := [
                hook for hook in timers if ticked and timers[hook].due(self.progress.seconds)
            ]:
                self._record(due)
                for hook in due:
                    timers[hook].done(self.progress.seconds)
                self.stop.check()
            for hook in self.hooks:
                hook.before_tick(done)
            self._tick(done)
            ticked = True
        self._record(self.hooks)
        if self.engine.counters.env_steps <= self.engine.first_update_step:
            log.warning(
                "The budget ended while replay was still filling, so nothing was learned. "
                "Updates would have started at step %s.",
                f"{self.engine.first_update_step:,}",
            )

    def _tick(self, done: float) -> None:
        self._consistent, self.eval_return = False, None
        if self.engine.compiles_next_tick and self.engine.compiled:
            self.console.say("Compiling the tick. Later runs reuse the result.")
            start = time.perf_counter()
            # A signal cuts this short: it is too long to wait for, and has nothing new to save.
            with handling(raise_interrupted), collector_paused():
                self.engine.tick(done)
            self.compile_seconds += time.perf_counter() - start
            self.engine.busy_seconds()
        else:
            with self.progress.clock():
                self.engine.tick(done)
        self._consistent = True

    def _record(self, due: Sequence[Hook]) -> None:
        """Hand a row to every hook. One that fails ends the run, after the others have saved it."""
        errors: list[BaseException] = []
        with contextlib.ExitStack() as stack:
            with self.progress.clock():
                stack.enter_context(self.engine.paused())
            row = {**self.engine.collect(), **self._speed()}
            self.health.require(row, self.trainer.agent)
            for hook in self.hooks:
                wanted = hook in due or (hook.saves_work and bool(errors))
                try:
                    with self.progress.clock():
                        hook.on_row(row, self.trainer.agent, wanted)
                except BaseException as error:
                    errors.append(error)
        self.eval_return = row.get("eval/return", self.eval_return)
        if errors:
            raise errors[0]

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

    def _write_summary(self, ending: dict[str, Any], startup_seconds: float) -> dict[str, Any]:
        summary = {
            **ending,
            **self._spent(),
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
