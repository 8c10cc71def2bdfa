"""metrics.jsonl: one JSON object a line, in order of `env_steps`."""

from __future__ import annotations

import contextlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from pql_hydra.core.agent import Agent
from pql_hydra.runs.folder import read_rows
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)


class MetricsSink(Hook):
    """Rows later than `env_steps`, where the run goes on from, describe lost work and are cut."""

    def __init__(self, path: Path, env_steps: int) -> None:
        self.path, self.size, self._warned = path, 0, False
        self._last: dict[str, Any] = {}
        self._last_start = 0
        for row, end in read_rows(path):
            if row["env_steps"] > env_steps:
                break
            self._last, self._last_start, self.size = row, self.size, end
        path.touch()
        os.truncate(path, self.size)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        """A second row for one step is merged into the first. A full disk costs the row."""
        start = self.size
        if row["env_steps"] == self._last.get("env_steps"):
            row, start = {**self._last, **row}, self._last_start
        line = json.dumps({"env_steps": 0, "seconds": 0, **row}).encode() + b"\n"
        try:
            with self.path.open("r+b") as file:
                file.seek(start)
                file.write(line)
                file.truncate()
            self._last, self._last_start, self.size = dict(row), start, start + len(line)
        except OSError as error:
            self._last, self.size = {}, start
            with contextlib.suppress(OSError):
                os.truncate(self.path, start)
            if not self._warned:
                self._warned = True
                log.warning("Could not write to %s: %s", self.path, error)
