"""The hook that writes latest.pt, best.pt and step_*.pt."""

from __future__ import annotations

import contextlib
import copy
import logging
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, Mapping

from pql_hydra.core.agent import Agent
from pql_hydra.errors import TrainingError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runs.objective import Objective
from pql_hydra.storage.checkpoint import write_checkpoint
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.timers import Every
from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)
PATIENCE = 15.0  # seconds for which a run's last save waits for the disk
FAILED_SAVES = 3  # in a row, after which a run stops, unless they were all within PATIENCE
RETRY_SECONDS = 60.0  # after a failed save, however seldom the run saves otherwise


class Checkpoints(Hook):
    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.folder, self.keys = trainer, folder, trainer.config.checkpoint
        self.timer = Every(self.keys.every_seconds, trainer.progress.seconds)
        self._best: dict[str, Any] | None = None  # if it could not be written yet
        self._warned, self._kept_at = False, trainer.engine.counters.env_steps
        # The times of the latest saves of latest.pt, if they failed.
        self._failures: list[float] = []
        self.gave_up = False

    def wants_row(self) -> bool:
        every, steps = self.keys.keep_every_steps, self.trainer.engine.counters.env_steps
        return bool(every and steps // every > self._kept_at // every)

    def before_tick(self, budget_used: float) -> None:
        if self.trainer.engine.needs_preparing and not self.folder.latest.exists():
            with self.trainer.engine.paused():
                self._save_latest()

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        self._keep_if_best(row)
        self._save_best()
        if self.wants_row():
            self._kept_at = self.trainer.engine.counters.env_steps
            self._save(self.folder.kept(self._kept_at), self.trainer.small_checkpoint())
        if due or (self._failures and time.monotonic() - self._failures[-1] >= RETRY_SECONDS):
            self._save_latest()

    def _keep_if_best(self, row: Row) -> None:
        progress, objective = self.trainer.progress, Objective.of(self.trainer.config.eval)
        if (score := objective.score(row)) is None:
            return
        best, rank = progress.best, objective.rank(score, row["eval/return"])
        if best is None or rank > objective.rank(*best):
            progress.best_return = row["eval/return"]
            progress.best_score = None if objective.is_return else score
            self._best = copy.deepcopy(self.trainer.checkpoint(False))

    def save_last(self) -> None:
        """The engine must be paused. Raises TrainingError if the run's folder cannot take it."""
        content, deadline = self.trainer.checkpoint(self.keys.replay), time.monotonic() + PATIENCE
        while error := self._write(self.folder.latest, content):
            if time.monotonic() >= deadline:
                self.gave_up = True
                raise TrainingError(
                    f"Could not write {self.folder.latest} ({error.strerror or error}). "
                    f"{self.folder.last_good}{self._rescue(content)}"
                )
            time.sleep(0.5)
        self._failures.clear()
        self._save_best()

    def _save_latest(self) -> None:
        """Training that cannot be saved is lost, so it does not go on for long."""
        failures = self._failures
        if self._save(self.folder.latest, self.trainer.checkpoint(self.keys.replay)):
            failures.clear()
            return
        failures.append(time.monotonic())
        if len(failures) >= FAILED_SAVES and failures[-1] - failures[0] >= PATIENCE:
            self.save_last()

    def _save_best(self) -> None:
        if self._best is not None and self._save(self.folder.best, self._best):
            self._best = None

    def _save(self, path: Path, content: Mapping[str, Any]) -> bool:
        error = self._write(path, content)
        if error and not self._warned:
            reason = error.strerror or error
            log.warning("Could not write %s (%s). The next save may succeed.", path, reason)
        self._warned = bool(error)
        return not error

    def _write(self, path: Path, content: Mapping[str, Any]) -> OSError | None:
        try:
            self.folder.require_present()
            write_checkpoint(path, content)
        except OSError as error:
            return error
        return None

    def _rescue(self, content: Mapping[str, Any]) -> str:
        with contextlib.suppress(OSError):
            path = Path(tempfile.gettempdir(), f"pql_hydra-{uuid.uuid4().hex[:8]}-latest.pt")
            write_checkpoint(path, content)
            return f" The newest state is in {path}: move it to {self.folder.latest} to resume."
        return ""
