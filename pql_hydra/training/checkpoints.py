"""The hook that writes latest.pt and best.pt."""

from __future__ import annotations

import logging
from pathlib import Path

from pql_hydra.core.agent import Agent
from pql_hydra.core.checkpoint import write_checkpoint
from pql_hydra.core.errors import TrainingError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.signals import StopRequest
from pql_hydra.training.timers import Every
from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)


class Checkpoints(Hook):
    saves_work = True

    def __init__(self, trainer: Trainer, folder: RunFolder, stop: StopRequest) -> None:
        self.trainer, self.folder, self.stop = trainer, folder, stop
        self.keys = trainer.config.checkpoint
        self.timer = Every(self.keys.every_seconds, trainer.progress.seconds)

    def before_tick(self, budget_used: float) -> None:
        if self.trainer.engine.compiles_next_tick and not self.folder.latest.exists():
            with self.trainer.engine.paused():
                self._save(self.folder.latest, self.keys.replay)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        progress, result = self.trainer.progress, row.get("eval/return")
        kept = progress.best_return
        try:
            if result is not None and (kept is None or result > kept):
                progress.best_return = result
                kept = result if self._save(self.folder.best, False) else kept
        finally:
            progress.best_return = kept
            if due:
                self._save(self.folder.latest, self.keys.replay)

    def _save(self, path: Path, with_replay: bool) -> bool:
        try:
            write_checkpoint(path, self.trainer.checkpoint(with_replay))
        except OSError as error:
            message = f"Could not write {path} ({error}). {self.folder.last_good}"
            if self.stop.number or self.trainer.budget_used >= 1:
                raise TrainingError(message) from None
            log.warning("%s Training goes on, and the next save may succeed.", message)
            return False
        return True
