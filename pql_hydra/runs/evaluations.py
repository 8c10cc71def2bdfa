"""The evaluations among the rows of metrics.jsonl."""

from __future__ import annotations

from typing import Any, Mapping


def is_evaluation(row: Mapping[str, Any]) -> bool:
    return any(key.startswith("eval/") for key in row)


def exploded_share(row: Mapping[str, Any]) -> float:
    """The share of the row's evaluation episodes that exploded. Older runs logged a count."""
    if "eval/exploded_share" in row:
        return row["eval/exploded_share"] or 0.0
    return (row.get("eval/bad_worlds") or 0) / (row.get("eval/episodes") or 1)
