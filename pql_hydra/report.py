"""Learning curves and a table for runs or sweeps. Needs no account."""

from __future__ import annotations

import argparse
import itertools
import math
import re
from pathlib import Path

from pql_hydra.cli.command import run_command
from pql_hydra.errors import InputError, suggest
from pql_hydra.imports import require
from pql_hydra.reports import page
from pql_hydra.reports.study import AXES, RETURN, Groups, find_runs, group_runs
from pql_hydra.reports.tables import csv_table, latex_table, text_table
from pql_hydra.storage.files import atomic_write, write_text

PICTURES = ("png", "pdf", "svg")
FORMATS = (*PICTURES, "csv", "tex", "html")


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


def task_section(task: str, groups: Groups, args: argparse.Namespace, stem: Path) -> str:
    """Writes one task's files and prints its tables. Returns its part of the page."""
    from pql_hydra.reports import plots, ranking, summary

    metric, lower = args.metric, args.lower_is_better
    groups = ranking.ranked(groups, lower)
    verdict = ranking.verdict(groups, summary.metric_name(metric), lower)
    threshold, origin = args.threshold, "It was given by --threshold."
    if threshold is None:
        threshold, origin = ranking.default_threshold(groups, lower)
    note = "" if threshold is None else f"The threshold is {threshold:,.6g}. {origin}"
    records = summary.summarize(groups, threshold, lower)
    rows, terms = summary.table(records, metric), summary.terms_table(groups)
    blocks = [[[task]], [[verdict]], rows, [[note]]]
    print("\n".join(filter(None, map(text_table, blocks))) + "\n")
    if len(terms) > 1:
        print(text_table(terms) + "\n")

    files, pictures = {}, {}
    formats = {"png", *args.format} & {*PICTURES}
    for axis in [args.x] if args.x else AXES:
        images = plots.learning_curves(task, groups, axis, metric, formats, threshold, lower)
        files.update({f"vs_{axis}.{suffix}": image for suffix, image in images.items()})
        pictures[f"{metric} against: {plots.AXES[axis]}"] = images["png"]
    files["points.csv"] = csv_table(summary.points_table(groups, metric)).encode()
    files["table.csv"] = csv_table([[*records[0]], *([*x.values()] for x in records)]).encode()
    if "tex" in args.format:
        files["table.tex"] = latex_table(rows).encode()
    name = re.sub(r"[^\w-]+", "_", summary.metric_name(metric))[:80]
    for ending, content in files.items():
        if ending.rpartition(".")[2] in args.format:
            with atomic_write(path := stem.with_name(f"{stem.name}_{name}_{ending}")) as file:
                file.write(content)
            print(f"Wrote {path}")
    runs = summary.runs_table(groups, metric)
    return page.section(task, verdict, rows, note, pictures, terms, runs)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m pql_hydra.report", description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of runs"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        help="the value to time (default: near the best group's final value)",
    )
    parser.add_argument("--metric", default=RETURN, help="a key of metrics.jsonl (%(default)s)")
    parser.add_argument("--lower-is-better", action="store_true", help="as for an error")
    parser.add_argument("--x", choices=AXES, help="the one axis to plot against (default: both)")
    parser.add_argument("--format", default="png", help=f"any of {','.join(FORMATS)} (%(default)s)")
    parser.add_argument("--out", type=Path, help="where to write (default: the first FOLDER)")
    args = parser.parse_intermixed_args(arguments)
    if args.threshold is not None and not math.isfinite(args.threshold):
        raise InputError(f"--threshold {args.threshold}: must be a finite number.")
    args.format = [name.strip().lower() for name in args.format.split(",")]
    for name in set(args.format) - {*FORMATS}:
        raise InputError(f"--format {name} is not known. {suggest(name, FORMATS)}")
    require("matplotlib", "report")
    require("scipy", "report")
    if "tex" in args.format:
        require("pylatexenc", "report")
    absent: list[str] = []
    runs = find_runs(args.folders, absent, args.metric)
    logged = {key for run in runs for key in run.logged}
    if logged and args.metric not in {*logged, RETURN}:
        raise InputError(f"No run has logged {args.metric}. {suggest(args.metric, logged)}")
    tasks = sorted({run.task for run in runs if len(run.values) or run.exploded})
    if not tasks:
        wanted = "an evaluation" if args.metric == RETURN else f"a number for {args.metric}"
        raise InputError("\n".join([f"None of these runs has {wanted}.", *absent]))
    groups = {task: group_runs([x for x in runs if x.task == task], absent) for task in tasks}
    left_out = [["Runs left out of the final values"], *([line] for line in absent)]
    out = args.out or args.folders[0]
    try:
        sections = [
            task_section(task, groups[task], args, out / stem)
            for task, stem in file_stems(tasks).items()
        ]
        if absent:
            print(text_table(left_out) + "\n")
        write_text(out / "report.html", page.document(left_out, sections))
    except OSError as error:
        raise InputError(
            f"Cannot write to {out} ({error.strerror}). Choose a folder with --out."
        ) from None
    print(f"Wrote {out / 'report.html'}")


if __name__ == "__main__":
    run_command(main)
