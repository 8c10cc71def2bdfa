"""Sends a run's metrics to the console, to metrics.jsonl and to W&B."""

from __future__ import annotations

import logging
import shlex
from typing import TYPE_CHECKING, Any, Mapping

from pql_hydra.config.schema import Config
from pql_hydra.runs.metrics import MetricsFile
from pql_hydra.training.console import Console
from pql_hydra.training.recording import Recording
from pql_hydra.training.wandb_sink import WandbSink

if TYPE_CHECKING:
    from pql_hydra.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, config: Config, folder: RunFolder, run_id: str, env_steps: int) -> None:
        self.folder, self.env_steps = folder, env_steps
        self.console = Console(config)
        self.file = MetricsFile(folder.metrics, env_steps)
        self.wandb = WandbSink(config, folder.path, run_id)
        self._films = config.logger.video
        self._unfilmed: int | None = None  # the step of a best policy that has no video yet
        self._recording: tuple[Recording, int] | None = None

    def start(self, facts: Mapping[str, str]) -> None:
        resumed = {"resumed at": f"{self.env_steps:,} steps"} if self.env_steps else {}
        self.console.start(
            {**facts, **resumed, "W&B": self.wandb.status, "folder": str(self.folder.path)}
        )

    def row(self, row: Mapping[str, float]) -> None:
        self.file.append(row)
        self.console.row(row)
        self.wandb.row(row)
        self._film(wait=False)

    def new_best(self, env_steps: int) -> None:
        self._unfilmed = env_steps
        self._film(wait=False)

    def finish(self, summary: Mapping[str, Any]) -> None:
        resume = shlex.quote(f"resume={self.folder.path}")
        self.console.finish(summary, f"python -m pql_hydra.train {resume}")
        while summary["status"] == "finished" and self._recording is not None:
            self._film(wait=True)
        if self._recording is not None:
            self._recording[0].cancel()
        self.wandb.finish(summary, self.folder.best)

    def _film(self, wait: bool) -> None:
        """Each new best policy is filmed by another process, one at a time."""
        if self._recording is not None and (wait or self._recording[0].done()):
            (recording, env_steps), self._recording = self._recording, None
            if problem := recording.wait():
                self._films = False
                log.warning("logger.video: %s", problem)
            else:
                self.wandb.video(recording.out, env_steps)
        if self._films and self._recording is None and self._unfilmed is not None:
            out = self.folder.path / "videos" / f"{self._unfilmed}.mp4"
            self._recording = Recording(self.folder.best, out, seed=0), self._unfilmed
            self._unfilmed = None
