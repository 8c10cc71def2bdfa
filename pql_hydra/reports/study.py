"""Reads run folders, groups them by what was varied, and sums up each group over its seeds."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Sequence

import numpy as np

from pql_hydra.config.overrides import key_of
from pql_hydra.config.yaml_file import read_saved_config
from pql_hydra.core.errors import InputError
from pql_hydra.core.migration import upgraded_config
from pql_hydra.core.settings import flatten
from pql_hydra.runs.folder import RunFolder, read_json, read_rows
from pql_hydra.sweeps.job import JOB_FILE

# Choosing one of these sets many other keys, which then need no mention.
CHOICES = ("algo.name", "sim.name", "topology.name", "preset")
IGNORED = ("seed", "resume", "log_every_seconds", "logger.", "checkpoint.", "eval.")
AXES = ("env_steps", "seconds")
BY_MACHINE = ("threads", "sim.threads")  # which count only if a sweep set them


@dataclass
class Run:
    path: Path
    config: dict[str, Any]  # dotted keys
    status: str
    curve: dict[str, np.ndarray]  # env_steps, seconds and eval/return at each evaluation
    given: tuple[str, ...] = ()  # the keys that its sweep set

    @property
    def task(self) -> str:
        name = self.config.get("task.name")
        return str(self.config["task.id"] if name == self.config.get("task.library") else name)

    @property
    def returns(self) -> np.ndarray:
        return self.curve["eval/return"]

    def first_reaching(self, threshold: float, axis: str) -> float:
        """When an evaluation first reached `threshold`; infinity if none did."""
        reached = self.curve[axis][self.returns >= threshold]
        return float(reached[0]) if len(reached) else np.inf


def find_runs(folders: Iterable[Path]) -> list[Run]:
    runs: dict[Path, Run] = {}
    for folder in folders:
        found = [RunFolder(path.parent.resolve()) for path in sorted(folder.rglob("metrics.jsonl"))]
        found = [run for run in found if run.config.is_file()]
        if not found:
            raise InputError(
                f"{folder} holds no run: nothing there has a metrics.jsonl and a config.yaml."
            )
        for run in found:
            rows = [row for row, _ in read_rows(run.metrics) if "eval/return" in row]
            runs[run.path] = Run(
                run.path,
                dict(flatten(upgraded_config(read_saved_config(run.config)))),
                read_json(run.summary).get("status", "unfinished"),
                {key: np.array([row[key] for row in rows]) for key in (*AXES, "eval/return")},
                tuple(map(key_of, read_json(run.path / JOB_FILE).get("overrides", []))),
            )
    return list(runs.values())


def group_runs(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs of one task, under labels such as `algo=tqc, algo.gamma=0.97`."""

    def varied(members: Sequence[Run], keys: Iterable[str]) -> list[str]:
        return [key for key in keys if len({repr(run.config.get(key)) for run in members}) > 1]

    choices = varied(runs, CHOICES)
    families = defaultdict(list)
    for run in runs:
        families[tuple(run.config.get(key) for key in choices)].append(run)
    keys = {key for run in runs for key in run.config if not key.startswith(IGNORED + BY_MACHINE)}
    keys |= {key for run in runs for key in run.given if key not in ("seed", *CHOICES)}
    others = sorted({key for family in families.values() for key in varied(family, keys)})
    groups = defaultdict(list)
    for run in runs:
        shown = [key for key in choices + others or ["algo.name"] if key in run.config]
        label = ", ".join(f"{key.replace('.name', '')}={run.config[key]}" for key in shown)
        groups[label].append(run)
    return dict(groups)


def band(runs: Sequence[Run], axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Points on `axis` that all of `runs` span, and each run's return there: [P], [runs, P]."""
    start = max(run.curve[axis][0] for run in runs)
    end = min(run.curve[axis][-1] for run in runs)
    points = np.unique(np.concatenate([run.curve[axis] for run in runs]))
    points = points[(points >= start) & (points <= end)]
    return points, np.stack([np.interp(points, run.curve[axis], run.returns) for run in runs])


def mean_and_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the half-width of its 95% Student-t interval, which one value lacks."""
    from scipy.stats import t

    if len(values) < 2:
        return float(values[0]), None
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(t.ppf(0.975, len(values) - 1) * error)


def table(groups: dict[str, list[Run]], threshold: float) -> list[list[str]]:
    """A header, then a row for each group. Only finished runs have a final return."""
    goal = f"to {threshold:,.6g} (median)"
    rows = [["Group", "Finished", "Final return (95% interval)", "Reached"]]
    rows[0] += [f"Seconds {goal}", f"Steps {goal}"]
    for label, runs in groups.items():
        finals = [run.returns[-1] for run in runs if run.status == "finished" and len(run.returns)]
        final = "none"
        if finals:
            mean, interval = mean_and_interval(finals)
            final = f"{mean:,.1f}" + ("" if interval is None else f" ± {interval:,.1f}")
        times = [[run.first_reaching(threshold, axis) for run in runs] for axis in AXES[::-1]]
        medians = [f"{x:,.0f}" if np.isfinite(x) else "not reached" for x in np.median(times, 1)]
        reached = f"{np.isfinite(times[0]).sum()} of {len(runs)}"
        rows.append([label, f"{len(finals)} of {len(runs)}", final, reached, *medians])
    return rows
