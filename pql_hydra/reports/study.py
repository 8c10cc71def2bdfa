"""Reads run folders, groups them by what was varied, and sums up each group over its seeds."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Sequence

import numpy as np

from pql_hydra.config.overrides import key_of
from pql_hydra.config.yaml_file import read_saved_config
from pql_hydra.core.errors import InputError
from pql_hydra.core.settings import flatten
from pql_hydra.runs.folder import RunFolder, read_json
from pql_hydra.runs.metrics import TERM, read_rows
from pql_hydra.runs.recovery import saved_config
from pql_hydra.sweeps.job import JOB_FILE
from pql_hydra.sweeps.sweep import SWEEP_FILE

# Choosing one of these sets many other keys, which then need no mention.
CHOICES = ("algo.name", "sim.name", "topology.name", "preset")
IGNORED = ("seed", "resume", "log_every_seconds", "logger.", "checkpoint.", "eval.")
MARKS = ("metrics.jsonl", "run.json", JOB_FILE)  # any of which shows a run's folder
AXES = ("env_steps", "seconds")
BY_MACHINE = ("threads", "sim.threads")  # which count only if a sweep set them


@dataclass
class Run:
    path: Path
    config: dict[str, Any]  # dotted keys
    status: str
    curve: dict[str, np.ndarray]  # env_steps, seconds and eval/return at each evaluation
    given: tuple[str, ...] = ()  # the keys that its sweep set
    terms: dict[str, float] = field(default_factory=dict)  # their means in the last evaluation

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


def find_runs(folders: Iterable[Path], absent: list[str] | None = None) -> list[Run]:
    """`absent` gets a line for each run or job that failed, is unfinished or cannot be read."""
    absent = [] if absent is None else absent
    paths: dict[Path, None] = {}
    for folder in folders:
        found = sorted({file.parent.resolve() for name in MARKS for file in folder.rglob(name)})
        if not found:
            raise InputError(f"{folder} holds no run: nothing there has a metrics.jsonl.")
        paths.update(dict.fromkeys(found))
        for file in sorted(folder.rglob(SWEEP_FILE)):
            jobs = [path for path in found if file.parent.resolve() in path.parents]
            numbers = {str(read_json(path / JOB_FILE).get("number", path.name)) for path in jobs}
            for number, keys in enumerate(read_json(file).get("jobs", [])):
                if str(number) not in numbers:
                    absent.append(f"Job {number} of {file.parent} ({keys}): missing")
    runs = [_read_run(RunFolder(path), absent) for path in paths]
    return [run for run in runs if run is not None]


def _read_run(folder: RunFolder, absent: list[str]) -> Run | None:
    job, summary = read_json(folder.path / JOB_FILE), read_json(folder.summary, status=str)
    overrides, status = job.get("overrides", []), summary.get("status", "unfinished")
    seed = f" ({' '.join(x for x in overrides if key_of(x) in ('algo', 'task', 'seed'))})"
    name, reason = f"{folder.path}{seed * (seed != ' ()')}", summary.get("error", job.get("error"))
    if not folder.is_used:
        absent.append(f"{name}: " + (f"failed: {reason}" if reason else "not started"))
        return None
    try:
        config = _config(folder)
    except InputError as error:
        absent.append(f"{name}: left out: {error}")
        return None
    rows = [row for row in read_rows(folder.metrics) if "eval/return" in row]
    if status != "finished":
        absent.append(f"{name}: {status}" + f": {reason}" * bool(reason))
    elif not rows:
        absent.append(f"{name}: {folder.metrics.name} holds no evaluation")
    curve = {key: np.array([row[key] for row in rows]) for key in (*AXES, "eval/return")}
    last = rows[-1].items() if rows else ()
    terms = {key[len(TERM) :]: value for key, value in last if key.startswith(TERM)}
    return Run(folder.path, config, status, curve, tuple(map(key_of, overrides)), terms)


def _config(folder: RunFolder) -> dict[str, Any]:
    try:
        return dict(flatten(saved_config(folder)[0]))
    except InputError:
        config = dict(flatten(read_saved_config(folder.config)))  # a part is enough to group by
        if "task.name" not in config:
            raise
        return config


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


def terms_table(groups: dict[str, list[Run]]) -> list[list[str]]:
    """A header, then a row for each of the task's named terms, with each group's mean."""
    rows = [["Term, in the last evaluation", *groups]]
    for name in dict.fromkeys(x for runs in groups.values() for run in runs for x in run.terms):
        columns = (
            [run.terms[name] for run in runs if run.terms.get(name) is not None]
            for runs in groups.values()
        )
        rows.append([name, *(f"{np.mean(x):.4g}" if x else "none" for x in columns)])
    return rows
