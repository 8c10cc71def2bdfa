"""Lists runs, the oldest first, with their status, their result and the keys that differ."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any, Sequence

from pql_hydra.cli.command import run_command
from pql_hydra.reports.study import Run, differing_keys, find_runs
from pql_hydra.reports.tables import text_table
from pql_hydra.runs.folder import OUTPUTS, RunFolder

TASK_KEYS = ("task.name", "task.id")  # which the Task column shows


def table(runs: Sequence[Run]) -> list[list[str]]:
    """A header, then a row for each run."""
    runs = sorted(runs, key=lambda run: RunFolder(run.path).last_written)
    keys = [key for key in differing_keys(runs, TASK_KEYS) if key not in (*TASK_KEYS, "algo.name")]
    if any(run.config.get("name") for run in runs):
        keys.insert(0, "name")
    header = ["Run", "Task", "Algorithm", "Seed", "Status", "Steps", "Seconds", "Result"]
    rows = [header + [key.replace(".name", "") for key in keys]]
    for run in runs:
        settings = [run.task, run.config.get("algo.name"), run.config.get("seed")]
        spent = [f"{run.spent[axis]:,.0f}" for axis in ("env_steps", "seconds")]
        cells = [os.path.relpath(run.path), *settings, run.status, *spent, _result(run)]
        rows.append([_text(cell) for cell in cells + [run.config.get(key, "") for key in keys]])
    return rows


def _result(run: Run) -> str:
    """The latest evaluation's `eval.metric`."""
    if run.exploded or not len(run.values):
        return "none"
    value = run.values[-1]
    return f"{run.metric[len('eval/') :]} " + (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    )


def _text(value: Any) -> str:
    return "null" if value is None else str(value)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m pql_hydra.compare", description=__doc__)
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        default=[OUTPUTS],
        metavar="FOLDER",
        help=f"a run, or a folder of runs (default: {OUTPUTS})",
    )
    notes: list[str] = []
    runs = find_runs(parser.parse_args(arguments).folders, notes)
    print(text_table(table(runs)))
    # The table has said so of those that are only unfinished, or have not been evaluated.
    notes = [
        note for note in notes if not note.endswith(("unfinished", "interrupted", "evaluation"))
    ]
    if notes:
        print("\n" + text_table([[note] for note in notes]))


if __name__ == "__main__":
    run_command(main)
