"""metrics.jsonl: one JSON object a line, in order of `env_steps`."""

from __future__ import annotations

import contextlib
import json
import logging
import os
from pathlib import Path
from typing import Any, Iterator, Mapping

log = logging.getLogger(__name__)


def read_rows(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole row and the offset of its end, up to a half-written line if there is one."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in iter(file.readline, b""):
            try:
                row = json.loads(line)
            except ValueError:
                return
            if not (line.endswith(b"\n") and isinstance(row, dict) and "env_steps" in row):
                return
            yield row, file.tell()


class MetricsFile:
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

    def append(self, row: Mapping[str, Any]) -> None:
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
