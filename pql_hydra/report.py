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
from pql_hydra.core.errors import InputError, suggest
from pql_hydra.core.imports import require
from pql_hydra.core.storage import atomic_write, write_text
from pql_hydra.reports.study import AXES, RETURN, Run, find_runs, group_runs
from pql_hydra.reports.tables import csv_table, html_table, latex_table, text_table

PICTURES = ("png", "pdf", "svg")
FORMATS = (*PICTURES, "csv", "tex", "html")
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
<p>A thick line is the interquartile mean (IQM) of a group's seeds, and its band is a 95% bootstrap
interval.
Wall-clock includes evaluation, and leaves out start-up and compile time.</p>
{sections}
</html>
"""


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


def task_section(task: str, runs: list[Run], args: argparse.Namespace, stem: Path) -> str:
    """Writes one task's files and prints its table. Returns its part of the page."""
    from pql_hydra.reports.plots import AXES, learning_curves
    from pql_hydra.reports.summary import points_table, summarize, table, terms_table

    groups, threshold, metric = group_runs(runs), args.threshold, args.metric
    if threshold is None:
        sign = -1 if args.lower_is_better else 1
        threshold = float(sign * min((sign * x.values).max() for x in runs if len(x.values)))
        threshold = math.floor(threshold) if metric == RETURN and sign > 0 else threshold
    records = summarize(groups, threshold, args.lower_is_better)
    rows, files = table(records, metric), {}
    print(f"{text_table([[task]])}\n{text_table(rows)}\n")
    parts = [f"<h2>{escape(task)}</h2>"]
    for axis in [args.x] if args.x else AXES:
        images = learning_curves(task, groups, axis, metric, {"png", *args.format} & {*PICTURES})
        files.update({f"vs_{axis}.{suffix}": image for suffix, image in images.items()})
        source = "data:image/png;base64," + base64.b64encode(images["png"]).decode()
        parts.append(f'<img alt="{escape(metric)} against: {AXES[axis]}" src="{source}">')
    files["points.csv"] = csv_table(points_table(groups, metric)).encode()
    files["table.csv"] = csv_table([[*records[0]], *([*x.values()] for x in records)]).encode()
    if "tex" in args.format:
        files["table.tex"] = latex_table(rows).encode()
    name = "return" if metric == RETURN else re.sub(r"[^\w-]+", "_", metric)[:80]
    for ending, content in files.items():
        if ending.rpartition(".")[2] in args.format:
            with atomic_write(path := stem.with_name(f"{stem.name}_{name}_{ending}")) as file:
                file.write(content)
            print(f"Wrote {path}")
    listing = [["Run", "Name", "Seed", "Status", f"Last {metric}"]]
    for run in runs:
        last, keys = f"{run.values[-1]:,.6g}" if len(run.values) else "none", run.config
        listing.append(
            [str(run.path), str(keys.get("name") or ""), str(keys.get("seed")), run.status, last]
        )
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
        help="the value to time (default: the best that every run reached)",
    )
    parser.add_argument("--metric", default=RETURN, help="a key of metrics.jsonl (%(default)s)")
    parser.add_argument("--lower-is-better", action="store_true", help="as for an error")
    parser.add_argument("--x", choices=AXES, help="the one axis to plot against (default: both)")
    parser.add_argument("--format", default="png", help=f"any of {','.join(FORMATS)} (%(default)s)")
    parser.add_argument("--out", type=Path, help="where to write (default: the first FOLDER)")
    args = parser.parse_intermixed_args(arguments)
    args.format = [name.strip().lower() for name in args.format.split(",")]
    for name in set(args.format) - {*FORMATS}:
        raise InputError(f"--format {name} is not known. {suggest(name, FORMATS)}")
    for module in ("matplotlib", "scipy", *["pylatexenc"] * ("tex" in args.format)):
        require(module, "report")
    absent: list[str] = []
    runs = find_runs(args.folders, absent, args.metric)
    tasks = sorted({run.task for run in runs if len(run.values)})
    logged = {key for run in runs for key in run.logged}
    if not tasks and logged and args.metric != RETURN:
        raise InputError(f"No run has logged {args.metric}. {suggest(args.metric, logged)}")
    if not tasks:
        raise InputError("\n".join(["None of these runs has an evaluation.", *absent]))
    out = args.out or args.folders[0]
    try:
        sections = [
            task_section(task, [run for run in runs if run.task == task], args, out / stem)
            for task, stem in file_stems(tasks).items()
        ]
        if absent:
            rows = [
                [
                    "Runs with no final return"
                    if args.metric == RETURN
                    else "Runs with no final value"
                ],
                *([line] for line in absent),
            ]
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
