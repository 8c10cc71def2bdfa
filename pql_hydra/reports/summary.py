"""The numbers in a report's tables."""

from __future__ import annotations

from typing import Any, Dict, List

import numpy as np

from pql_hydra.reports.statistics import bootstrap_interval, interquartile_mean, mean_and_interval
from pql_hydra.reports.study import AXES, RETURN, Run

Groups = Dict[str, List[Run]]


def summarize(groups: Groups, threshold: float, below: bool = False) -> list[dict[str, Any]]:
    """A record for each group. Only finished runs have a final value."""
    records = []
    for label, runs in groups.items():
        finals = [run.values[-1] for run in runs if run.status == "finished" and len(run.values)]
        record: dict[str, Any] = {"group": label, "runs": len(runs), "finished": len(finals)}
        record["mean"], record["mean_ci95"] = mean_and_interval(finals) if finals else (None, None)
        record["iqm"] = float(interquartile_mean(finals)) if finals else None
        interval = map(float, bootstrap_interval(finals)) if len(finals) > 1 else (None, None)
        record["iqm_low"], record["iqm_high"] = interval
        times = {x: [run.first_reaching(threshold, x, below) for run in runs] for x in AXES}
        record.update(threshold=threshold, reached=int(np.isfinite(times["seconds"]).sum()))
        for axis, median in ((axis, float(np.median(times[axis]))) for axis in AXES):
            record[f"{axis}_to_threshold"] = median if np.isfinite(median) else None
        records.append(record)
    return records


def table(records: list[dict[str, Any]], metric: str = RETURN) -> list[list[str]]:
    """A header, then a row for each group."""

    def number(value: float) -> str:
        return f"{value:,.1f}" if metric == RETURN or abs(value) >= 100 else f"{value:.3g}"

    goal = f"to {records[0]['threshold']:,.6g} (median)"
    name = "return" if metric == RETURN else metric
    rows = [["Group", "Finished", f"Final {name} (95% interval)", "Reached"]]
    rows[0] += [f"Seconds {goal}", f"Steps {goal}", "IQM [95% bootstrap]"]
    for x in records:
        final, iqm = (number(x[key]) if x["finished"] else "none" for key in ("mean", "iqm"))
        if x["finished"] > 1:
            final += f" ± {number(x['mean_ci95'])}"
            iqm += f" [{number(x['iqm_low'])}, {number(x['iqm_high'])}]"
        times = (x[f"{axis}_to_threshold"] for axis in AXES[::-1])
        medians = ["not reached" if time is None else f"{time:,.0f}" for time in times]
        finished, reached = (f"{x[key]} of {x['runs']}" for key in ("finished", "reached"))
        rows.append([x["group"], finished, final, reached, *medians, iqm])
    return rows


def points_table(groups: Groups, metric: str) -> list[list[Any]]:
    """Every logged point of every run."""
    rows: list[list[Any]] = [["group", "run", "name", "seed", *AXES, metric]]
    for label, runs in groups.items():
        for run in runs:
            start = [label, str(run.path), run.config.get("name"), run.config.get("seed")]
            columns = (x.tolist() for x in (*map(run.curve.__getitem__, AXES), run.values))
            rows += [[*start, *point] for point in zip(*columns)]
    return rows


def terms_table(groups: Groups) -> list[list[str]]:
    """A header, then a row for each of the task's named terms, with each group's mean."""
    rows = [["Term, in the last evaluation", *groups]]
    for name in dict.fromkeys(x for runs in groups.values() for run in runs for x in run.terms):
        columns = (
            [run.terms[name] for run in runs if run.terms.get(name) is not None]
            for runs in groups.values()
        )
        rows.append([name, *(f"{np.mean(x):.4g}" if x else "none" for x in columns)])
    return rows
