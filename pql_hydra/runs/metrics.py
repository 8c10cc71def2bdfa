"""Reading metrics.jsonl: one JSON object a line, in order of `env_steps`."""

from __future__ import annotations

import contextlib
import json
import logging
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)
TERM = "eval/mean_"  # starts the key of each of a task's named terms
SHARE = "eval/share_"  # and of the share of episodes in which a flag was ever true


def read_lines(path: Path) -> list[tuple[bytes, dict[str, Any] | None]]:
    """Each line and its row, or None if it is damaged. Those get one warning."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    rows = [_row(line) for line in lines]
    if damaged := [number for number, row in enumerate(rows, 1) if row is None]:
        others = f" and {len(damaged) - 1} more" if len(damaged) > 1 else ""
        log.warning("%s: skipped line %d%s, as blank or damaged.", path, damaged[0], others)
    return list(zip(lines, rows))


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [row for _, row in read_lines(path) if row is not None]


def _row(line: bytes) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, TypeError, KeyError):
        row = json.loads(line)
        numbers = row["env_steps"], row["seconds"], row.get("eval/return", 0)
        if all(isinstance(value, (int, float)) for value in numbers):
            return row
    return None
