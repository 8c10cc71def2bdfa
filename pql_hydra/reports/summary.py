"""The numbers in a report's tables."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from pql_hydra.reports import statistics
from pql_hydra.reports.study import AXES, RETURN, Groups, finals, metric_of, representative


def summarize(groups: Groups, threshold: float | None, below: bool = False) -> list[dict[str, Any]]:
    """A record for each of the ranked groups. Only finished runs have a final value."""
    records = []
    for rank, (label, runs) in enumerate(groups.items(), 1):
        values = finals(runs)
        record: dict[str, Any] = {"group": label, "runs": len(runs), "finished": len(values)}
        record.update(_final_value(values))
        times = {x: [run.first_reaching(threshold, x, below) for run in runs] for x in AXES}
        record.update(threshold=threshold, reached=int(np.isfinite(times["seconds"]).sum()))
        for axis in AXES:
            median = float(np.median(times[axis]))
            record[f"{axis}_to_threshold"] = median if np.isfinite(median) else None
        record.update(rank=rank if values else None, exploded=sum(x.exploded for x in runs))
        records.append(record)
    return records


def _final_value(values: list[float]) -> dict[str, float | None]:
    found: dict[str, Any] = dict.fromkeys(["mean", "mean_ci95", "iqm", "iqm_low", "iqm_high"])
    if values:
        found.update(mean=float(np.mean(values)), iqm=float(statistics.interquartile_mean(values)))
    if len(values) > 1:
        found["mean_ci95"] = float(statistics.half_width(values))
    if len(values) >= statistics.FEWEST_FOR_IQM_INTERVAL:
        half = float(statistics.interquartile_half_width(values))
        found.update(iqm_low=found["iqm"] - half, iqm_high=found["iqm"] + half)
    return found


def table(records: list[dict[str, Any]], metric: str = RETURN) -> list[list[str]]:
    """A header, then a row for each group."""

    def share(key: str) -> list[str]:
        return [f"{x[key]} of {x['runs']}" for x in records]

    def median(axis: str) -> list[str]:
        times = (x[f"{axis}_to_threshold"] for x in records)
        return ["not reached" if time is None else f"{time:,.0f}" for time in times]

    columns = {
        "Group": [x["group"] for x in records],
        "Rank": [str(x["rank"] or "none") for x in records],
        "Finished": share("finished"),
    }
    if any(x["exploded"] for x in records):
        columns["Exploded"] = share("exploded")
    columns[f"Final {metric_name(metric)} (mean, 95% interval)"] = [
        _final(x, metric) for x in records
    ]
    if any(x["finished"] >= statistics.FEWEST_FOR_IQM for x in records):
        halves = [None if x["iqm_high"] is None else x["iqm_high"] - x["iqm"] for x in records]
        columns["IQM"] = [_estimate(x["iqm"], half, metric) for x, half in zip(records, halves)]
    if (threshold := records[0]["threshold"]) is not None:
        columns[f"Reached {threshold:,.6g}"] = share("reached")
        columns["Seconds to it (median)"] = median("seconds")
        columns["Steps to it (median)"] = median("env_steps")
    return [list(columns), *map(list, zip(*columns.values()))]


def _estimate(value: float | None, half: float | None, metric: str) -> str:
    def number(value: float) -> str:
        return f"{value:,.1f}" if metric == RETURN or abs(value) >= 100 else f"{value:.3g}"

    if value is None:
        return "none"
    return number(value) if half is None else f"{number(value)} ± {number(half)}"


def _final(record: dict[str, Any], metric: str) -> str:
    text = _estimate(record["mean"], record["mean_ci95"], metric)
    return f"survivors only: {text}" if record["exploded"] and record["finished"] else text


def table_across_tasks(tasks: Mapping[str, Groups], order: Sequence[str]) -> list[list[str]]:
    """A row for each group and a column for each task, of final means and their 95% intervals."""
    rows = [["Group"], *([label] for label in order)]
    for task, groups in tasks.items():
        metric = metric_of(groups)
        records = {record["group"]: record for record in summarize(groups, None)}
        rows[0].append(task if metric == RETURN else f"{task} ({metric})")
        for row in rows[1:]:
            if (record := records.get(row[0])) is None:
                row.append("not run")
            elif record["finished"] < record["runs"]:
                row.append(f"{_final(record, metric)} ({record['finished']} of {record['runs']})")
            else:
                row.append(_final(record, metric))
    return rows


def metric_name(metric: str) -> str:
    return "return" if metric == RETURN else metric


def points_table(groups: Groups, metric: str) -> list[list[Any]]:
    """Every logged point of every run. An evaluation that exploded has no value."""
    rows: list[list[Any]] = [["group", "run", "name", "seed", *AXES, metric, "exploded"]]
    for label, runs in groups.items():
        for run in runs:
            start = [label, str(run.path), run.config.get("name"), run.config.get("seed")]
            columns = (x.tolist() for x in (*map(run.curve.__getitem__, AXES), run.values))
            points = [[*point, False] for point in zip(*columns)]
            points += [[*point, None, True] for point in zip(*map(run.explosions.get, AXES))]
            rows += [start + point for point in sorted(points, key=lambda point: point[0])]
    return rows


def terms_table(groups: Groups) -> list[list[str]]:
    """A header, then a row for each of the task's named terms, with each group's mean."""
    members = [representative(runs) for runs in groups.values()]
    names = dict.fromkeys(name for runs in members for run in runs for name in run.terms)
    rows = [["Term, in the last evaluation", *groups]]
    if names and any(run.exploded for runs in groups.values() for run in runs):
        counts = (f"{sum(x.exploded for x in runs)} of {len(runs)}" for runs in groups.values())
        rows.append(["Runs that exploded, and are left out", *counts])
    for name in names:
        columns = ([run.terms[name] for run in runs if name in run.terms] for runs in members)
        rows.append([name, *(f"{np.mean(x):.4g}" if x else "none" for x in columns)])
    return rows


def runs_table(groups: Groups, metric: str) -> list[list[str]]:
    """A header, then a row for each run."""
    rows = [["Group", "Algorithm", "Seed", "Status", f"Last {metric_name(metric)}", "Folder"]]
    for label, runs in groups.items():
        for run in runs:
            last = f"{run.values[-1]:,.6g}" if len(run.values) and not run.exploded else "none"
            keys = (str(run.config.get(key)) for key in ("algo.name", "seed"))
            rows.append([label, *keys, run.status, last, str(run.path)])
    return rows
