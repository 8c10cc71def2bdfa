"""Learning curves and a table for runs or sweeps. Needs no account."""

from __future__ import annotations

import argparse
import itertools
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, Sequence

from pql_hydra.cli.command import run_command
from pql_hydra.errors import InputError, suggest
from pql_hydra.imports import require
from pql_hydra.reports import page
from pql_hydra.reports.appearance import Appearance, ordered, read_size, relabelled
from pql_hydra.reports.study import AXES, RETURN, Groups, find_runs, group_tasks, metric_of
from pql_hydra.reports.tables import csv_table, latex_table, text_table
from pql_hydra.storage.files import atomic_write, write_text

if TYPE_CHECKING:
    from pql_hydra.reports.plots import Panel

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


def is_lower_better(groups: Groups, args: argparse.Namespace) -> bool:
    return args.lower_is_better or all(x.lower_is_better for runs in groups.values() for x in runs)


def figures(
    panels: Sequence[Panel], args: argparse.Namespace
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The files by the ends of their names, and the page's pictures by their descriptions."""
    from pql_hydra.reports import plots

    files, pictures = {}, {}
    formats = {"png", *args.format} & {*PICTURES}
    for axis in [args.x] if args.x else AXES:
        images = plots.learning_curves(panels, axis, formats, args.appearance)
        files.update({f"vs_{axis}.{suffix}": image for suffix, image in images.items()})
        pictures[f"{panels[0].metric} against: {plots.AXES[axis]}"] = images["png"]
    return files, pictures


def write_files(files: Mapping[str, bytes], stem: Path, formats: Sequence[str]) -> None:
    for ending, content in files.items():
        if ending.rpartition(".")[2] in formats:
            with atomic_write(path := stem.with_name(f"{stem.name}_{ending}")) as file:
                file.write(content)
            print(f"Wrote {path}")


def task_section(task: str, groups: Groups, args: argparse.Namespace, stem: Path) -> str:
    """Writes one task's files and prints its tables. Returns its part of the page."""
    from pql_hydra.reports import plots, ranking, summary

    metric, lower = metric_of(groups), is_lower_better(groups, args)
    groups = ranking.ranked(groups, lower)
    verdict = ranking.verdict(groups, summary.metric_name(metric), lower)
    threshold, origin = args.threshold, "It was given by --threshold."
    if args.no_threshold:
        threshold = None
    elif threshold is None:
        threshold, origin = ranking.default_threshold(groups, lower)
    note = "" if threshold is None else f"The threshold is {threshold:,.6g}. {origin}"
    records = summary.summarize(groups, threshold, lower)
    rows, terms = summary.table(records, metric), summary.terms_table(groups)
    blocks = [[[task]], [[verdict]], rows, [[note]]]
    print("\n".join(filter(None, map(text_table, blocks))) + "\n")
    if len(terms) > 1:
        print(text_table(terms) + "\n")

    files, pictures = figures([plots.Panel(task, groups, metric, lower, threshold)], args)
    files["points.csv"] = csv_table(summary.points_table(groups, metric)).encode()
    files["table.csv"] = csv_table([[*records[0]], *([*x.values()] for x in records)]).encode()
    if "tex" in args.format:
        files["table.tex"] = latex_table(rows).encode()
    name = re.sub(r"[^\w-]+", "_", summary.metric_name(metric))[:80]
    write_files(files, stem.with_name(f"{stem.name}_{name}"), args.format)
    runs = summary.runs_table(groups, metric)
    return page.section(task, verdict, rows, note, pictures, terms, runs)


def overview_section(tasks: Mapping[str, Groups], args: argparse.Namespace, out: Path) -> str:
    """As `task_section`, for one figure with a panel for each task, and one table."""
    from pql_hydra.reports import plots, summary

    rows = summary.table_across_tasks(tasks, args.appearance.order)
    print("All tasks: the mean final value, and its 95% interval\n" + text_table(rows) + "\n")
    panels = [
        plots.Panel(task, groups, metric_of(groups), is_lower_better(groups, args))
        for task, groups in tasks.items()
    ]
    files, pictures = figures(panels, args)
    files["table.csv"] = csv_table(rows).encode()
    if "tex" in args.format:
        files["table.tex"] = latex_table(rows).encode()
    write_files(files, out / "all-tasks", args.format)
    return page.overview(rows, pictures)


def read_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m pql_hydra.report", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of runs")
    add("--threshold", type=float, help="the value to time (default: near the best final value)")
    add("--no-threshold", action="store_true", help="leave out its line and its columns")
    add("--metric", help="a key of metrics.jsonl (default: the runs' eval.metric)")
    add("--lower-is-better", action="store_true", help="as for an error")
    add("--x", choices=AXES, help="the one axis to plot against (default: both)")
    add("--format", default="png", help=f"any of {','.join(FORMATS)} (%(default)s)")
    add("--out", type=Path, help="where to write (default: the first FOLDER)")
    add("--label", nargs=2, action="append", metavar=("GROUP", "TEXT"), help="rename a group")
    add("--order", nargs="+", default=[], metavar="LABEL", help="the groups to list first")
    add("--size", metavar="WxH", help="of each figure with its legend, in inches")
    add("--y-label", metavar="TEXT", help="of the vertical axis")
    args = parser.parse_intermixed_args(arguments)
    if args.threshold is not None and not math.isfinite(args.threshold):
        raise InputError(f"--threshold {args.threshold}: must be a finite number.")
    args.format = [name.strip().lower() for name in args.format.split(",")]
    for name in set(args.format) - {*FORMATS}:
        raise InputError(f"--format {name} is not known. {suggest(name, FORMATS)}")
    args.label, args.size = dict(args.label or ()), args.size and read_size(args.size)
    return args


def read_tasks(folders: list[Path], metric: str | None, absent: list[str]) -> dict[str, Groups]:
    runs = find_runs(folders, absent, metric)
    if len({(run.task, run.metric) for run in runs}) > len({run.task for run in runs}):
        print("The runs of a task differ in eval.metric, so this shows the return.\n")
        absent.clear()
        return read_tasks(folders, RETURN, absent)
    logged = {key for run in runs for key in run.logged}
    if logged and metric not in {*logged, RETURN, None}:
        raise InputError(f"No run has logged {metric}. {suggest(str(metric), logged)}")
    tasks = {run.task for run in runs if len(run.values) or run.exploded}
    if not tasks:
        wanted = "an evaluation" if metric in (RETURN, None) else f"a number for {metric}"
        raise InputError("\n".join([f"None of these runs has {wanted}.", *absent]))
    return group_tasks([run for run in runs if run.task in tasks], absent)


def main(arguments: list[str]) -> None:
    args = read_arguments(arguments)
    require("matplotlib", "report")
    require("scipy", "report")
    if "tex" in args.format:
        require("pylatexenc", "report")
    absent: list[str] = []
    tasks = relabelled(read_tasks(args.folders, args.metric, absent), args.label)
    labels = list(args.label.values())
    order = ordered(tasks, args.order or labels)
    args.appearance = Appearance(order, bool(args.order or labels), labels, args.size, args.y_label)
    left_out = [["Runs left out of the final values"], *([line] for line in absent)]
    out = args.out or args.folders[0]
    try:
        sections = [
            task_section(task, tasks[task], args, out / stem)
            for task, stem in file_stems(list(tasks)).items()
        ]
        if len(tasks) > 1:
            sections.insert(0, overview_section(tasks, args, out))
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
