"""Records a checkpoint's policy, in a process of its own.

MuJoCo picks its OpenGL backend when it is imported, and a broken driver can crash the process.
"""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from pql_hydra.core.agent import Agent
from pql_hydra.envs.backend import Backend
from pql_hydra.imports import child_environment
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)


class Recording:
    def __init__(
        self,
        checkpoint: Path,
        out: Path,
        seed: int,
        backend: Backend,
        overrides: Sequence[str] = (),
    ) -> None:
        self.out, command = out, [sys.executable, "-m", "pql_hydra.viewer.video"]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `wait`)
        with tempfile.TemporaryFile() as handover:
            handover.write(backend.handover())
            handover.seek(0)
            self._process = subprocess.Popen(
                [*command, str(checkpoint), str(out), str(seed), *overrides],
                env=child_environment(),
                stdin=handover,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
            )

    def done(self) -> bool:
        return self._process.poll() is not None

    def wait(self) -> str | None:
        """What went wrong, if anything."""
        status = self._process.wait()
        with self._errors:
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").strip().splitlines()
        if status == 0:
            return None
        return f"Could not record {self.out}: " + (
            lines[-1].replace("error: ", "") if lines else str(status)
        )

    def cancel(self) -> None:
        self._process.kill()
        self.wait()


class Videos(Hook):
    """Records each new best policy, one at a time, and hands each file and its step to `show`."""

    def __init__(self, trainer: Trainer, folder: RunFolder, show: Callable[..., None]) -> None:
        self.folder, self.show = folder, show
        self.progress, self.backend = trainer.progress, trainer.backend
        self._best, self._works = self.progress.best, True
        self._waiting: int | None = None  # the step of a best policy that has no video yet
        self._recording: Recording | None = None

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if self.progress.best != self._best:
            self._best, self._waiting = self.progress.best, int(row["env_steps"])
        if self._recording is None or self._recording.done():
            self._next()

    def on_end(self, summary: Mapping[str, Any]) -> None:
        while summary["status"] == "finished" and self._recording is not None:
            self._next()
        if self._recording is not None:
            self._recording.cancel()

    def _next(self) -> None:
        last, self._recording = self._recording, None
        if last and (problem := last.wait()):
            self._works = False
            log.warning("logger.video: %s", problem)
        elif last:
            self.show(last.out, int(last.out.stem))
        if self._works and self._waiting is not None:
            out = self.folder.path / "videos" / f"{self._waiting}.mp4"
            try:
                self._recording = Recording(self.folder.best, out, 0, self.backend)
            except Exception as error:  # no video is worth a run
                self._works = False
                log.warning("logger.video: %s", error)
            self._waiting = None
