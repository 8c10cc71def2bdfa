"""Learning curves and a table for runs or sweeps. Needs no account."""

from __future__ import annotations

import argparse
import base64
import itertools
import math
import re
from html import escape
from pathlib import Path

from pql_hydra.core.command import run_command
from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import require
from pql_hydra.core.storage import atomic_write, write_text
from pql_hydra.reports.study import Run, find_runs, group_runs, table, terms_table

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>pql_hydra report</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: auto; padding: 1rem }}
img {{ width: 37rem; max-width: 100%; vertical-align: top }}
table {{ border-collapse: collapse; margin: 1rem 0; display: block; overflow-x: auto }}
th, td {{ padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right }}
th:first-child, td:first-child {{ text-align: left }}
</style>
<h1>pql_hydra report</h1>
<p>A thick line is a group's mean, and its band runs from the lowest seed to the highest.
Wall-clock includes evaluation, and leaves out start-up and compile time.</p>
{sections}
</html>
"""


def html_table(rows: list[list[str]]) -> str:
    lines = [
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th"] + ["td"] * len(rows))
    ]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def text_table(rows: list[list[str]]) -> str:
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def file_stems(tasks: list[str]) -> dict[str, str]:
    """A name for each task's pictures, distinct also where letter case is not."""
    stems: dict[str, str] = {}
    for task in tasks:
        stem = re.sub(r"[^\w-]+", "_", task)[:50]
        names = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
        stems[task] = next(
            x for x in names if x.casefold() not in map(str.casefold, stems.values())
        )
    return stems


def task_section(task: str, runs: list[Run], threshold: float | None, stem: Path) -> str:
    """Writes one task's pictures and prints its table. Returns its part of the page."""
    from pql_hydra.reports.plots import AXES, learning_curves

    groups = group_runs(runs)
    if threshold is None:
        threshold = math.floor(min(run.returns.max() for run in runs if len(run.returns)))
    rows = table(groups, threshold)
    print(f"{text_table([[task]])}\n{text_table(rows)}\n")
    parts = [f"<h2>{escape(task)}</h2>"]
    for axis, name in AXES.items():
        image = learning_curves(task, groups, axis)
        with atomic_write(stem.with_name(f"{stem.name}_return_vs_{axis}.png")) as file:
            file.write(image)
        source = "data:image/png;base64," + base64.b64encode(image).decode()
        parts.append(f'<img alt="Return against: {name}" src="{source}">')
    listing = [["Run", "Seed", "Status", "Last return"]]
    for run in runs:
        last = f"{run.returns[-1]:,.1f}" if len(run.returns) else "none"
        listing.append([str(run.path), str(run.config.get("seed")), run.status, last])
    parts.append(html_table(rows))
    if len(terms := terms_table(groups)) > 1:
        print(text_table(terms) + "\n")
        parts.append(html_table(terms))
    parts.append(f"<details><summary>Runs</summary>{html_table(listing)}</details>")
    return "\n".join(parts)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m pql_hydra.report", description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of runs"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        help="the return to time (default: the highest that every run reached)",
    )
    parser.add_argument("--out", type=Path, help="where to write (default: the first FOLDER)")
    args = parser.parse_intermixed_args(arguments)
    require("matplotlib", "report")
    require("scipy", "report")
    absent: list[str] = []
    runs = find_runs(args.folders, absent)
    tasks = sorted({run.task for run in runs if len(run.returns)})
    if not tasks:
        raise InputError("\n".join(["None of these runs has an evaluation.", *absent]))
    out = args.out or args.folders[0]
    try:
        sections = [
            task_section(
                task, [run for run in runs if run.task == task], args.threshold, out / stem
            )
            for task, stem in file_stems(tasks).items()
        ]
        if absent:
            rows = [["Runs with no final return"], *([line] for line in absent)]
            print(text_table(rows) + "\n")
            sections.insert(0, html_table(rows))
        write_text(out / "report.html", PAGE.format(sections="\n".join(sections)))
    except OSError as error:
        raise InputError(
            f"Cannot write to {out} ({error.strerror}). Choose a folder with --out."
        ) from None
    print(f"Wrote {out / 'report.html'}")


if __name__ == "__main__":
    run_command(main)
