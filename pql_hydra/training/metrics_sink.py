"""Writing metrics.jsonl."""

from __future__ import annotations

import json
import logging
import os
from pathlib import Path
from typing import Any, Mapping

from pql_hydra.core.agent import Agent
from pql_hydra.runs.metrics import read_lines
from pql_hydra.storage.files import atomic_write
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)


class MetricsSink(Hook):
    """Rows later than `env_steps`, where the run goes on from, describe lost work. They move to
    metrics.cut.jsonl, with any damaged lines."""

    def __init__(self, path: Path, env_steps: int) -> None:
        self.path, self._warned = path, False
        kept: list[bytes] = []
        cut: list[bytes] = []
        for line, row in read_lines(path):
            if row and row["env_steps"] <= env_steps:
                kept.append(line + b"\n")
            else:
                cut.append(line + b"\n")
        if cut:
            with path.with_suffix(".cut.jsonl").open("ab") as file:
                file.writelines(cut)
        with atomic_write(path) as file:
            file.writelines(kept)
        # The last row, then any that could not be written yet, and where the first of them starts.
        self._tail, self._start = kept[-1:], sum(map(len, kept[:-1]))

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        """A second row for one step is merged into the first."""
        if self._tail and json.loads(self._tail[-1])["env_steps"] == row["env_steps"]:
            row = {**json.loads(self._tail.pop()), **row}
        self._tail.append(json.dumps({"env_steps": 0, "seconds": 0, **row}).encode() + b"\n")
        self._write()

    def on_end(self, summary: Mapping[str, Any]) -> None:
        if self._write():
            log.warning("The last rows of %s could not be written.", self.path)

    def _write(self) -> OSError | None:
        try:
            with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                start = file.seek(min(self._start, file.seek(0, os.SEEK_END)))
                file.writelines(self._tail)
                file.truncate()
        except OSError as error:
            if not self._warned:
                log.warning("Could not write %s (%s). Its rows wait.", self.path, error.strerror)
            self._warned = True
            return error
        self._tail, self._start = self._tail[-1:], start + sum(map(len, self._tail[:-1]))
        return None
