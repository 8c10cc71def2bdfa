"""The evaluations among the rows of metrics.jsonl."""

from __future__ import annotations

from typing import Any, Mapping

#: The keys that say which points of `eval.every_steps` an evaluation stands for.
GRID = ("grid/first", "grid/last", "grid/every")


def grid_points(row: Mapping[str, Any]) -> range:
    """Empty for a row that is not on a grid. A long tick spans several points."""
    if not all(isinstance(row.get(key), int) for key in GRID):
        return range(0)
    first, last, every = (row[key] for key in GRID)
    return range(first, last + 1, max(every, 1))


def is_evaluation(row: Mapping[str, Any]) -> bool:
    return any(key.startswith("eval/") for key in row)


def exploded_share(row: Mapping[str, Any]) -> float:
    """The share of the row's evaluation episodes that exploded. Older runs logged a count."""
    if "eval/exploded_share" in row:
        return row["eval/exploded_share"] or 0.0
    return (row.get("eval/bad_worlds") or 0) / (row.get("eval/episodes") or 1)
