"""Reads run folders, and groups them by what was varied."""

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
MAX_POINTS = 300
MARKS = ("metrics.jsonl", "run.json", JOB_FILE)  # any of which shows a run's folder
RETURN = "eval/return"
AXES = ("env_steps", "seconds")
BY_MACHINE = ("threads", "sim.threads")  # which count only if a sweep set them


@dataclass
class Run:
    path: Path
    config: dict[str, Any]  # dotted keys
    status: str
    curve: dict[str, np.ndarray]  # env_steps and seconds, wherever the metric was logged
    values: np.ndarray  # the metric there
    logged: set[str]  # every key in its metrics
    given: tuple[str, ...] = ()  # the keys that its sweep set
    terms: dict[str, float] = field(default_factory=dict)  # their means in the last evaluation

    @property
    def task(self) -> str:
        name = self.config.get("task.name")
        return str(self.config["task.id"] if name == self.config.get("task.library") else name)

    def first_reaching(self, threshold: float, axis: str, below: bool = False) -> float:
        """When the metric first reached `threshold`; infinity if it never did."""
        reached = self.curve[axis][self.values <= threshold if below else self.values >= threshold]
        return float(reached[0]) if len(reached) else np.inf


def find_runs(
    folders: Iterable[Path], absent: list[str] | None = None, metric: str = RETURN
) -> list[Run]:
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
    runs = [_read_run(RunFolder(path), absent, metric) for path in paths]
    return [run for run in runs if run is not None]


def _read_run(folder: RunFolder, absent: list[str], metric: str) -> Run | None:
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
    every = read_rows(folder.metrics)
    rows = [row for row in every if isinstance(row.get(metric), (int, float))]
    if status != "finished":
        absent.append(f"{name}: {status}" + f": {reason}" * bool(reason))
    elif not rows:
        absent.append(
            f"{name}: {folder.metrics.name} holds no {'evaluation' if metric == RETURN else metric}"
        )
    curve = {key: np.array([row[key] for row in rows]) for key in AXES}
    values, logged = np.array([row[metric] for row in rows]), {key for row in every for key in row}
    evaluations = [row for row in every if RETURN in row]
    last = evaluations[-1].items() if evaluations else ()
    terms = {key[len(TERM) :]: value for key, value in last if key.startswith(TERM)}
    return Run(
        folder.path, config, status, curve, values, logged, tuple(map(key_of, overrides)), terms
    )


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
        families[tuple(run.config.get(key) for key in ("name", *choices))].append(run)
    keys = {key for run in runs for key in run.config if not key.startswith(IGNORED + BY_MACHINE)}
    keys |= {key for run in runs for key in run.given if key not in ("seed", *CHOICES)}
    keys.discard("name")
    others = sorted({key for family in families.values() for key in varied(family, keys)})
    groups = defaultdict(list)
    for run in runs:
        shown = [key for key in choices + others or ["algo.name"] if key in run.config]
        label = ", ".join(f"{key.replace('.name', '')}={run.config[key]}" for key in shown)
        groups[run.config.get("name"), label].append(run)
    names = [name for name, _ in groups]  # one that picks out a group needs no keys beside it
    return {
        label if name is None else str(name) + f" ({label})" * (names.count(name) > 1): members
        for (name, label), members in groups.items()
    }


def band(runs: Sequence[Run], axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Points on `axis` that all of `runs` span, and each run's value there: [P], [runs, P]."""
    start = max(run.curve[axis][0] for run in runs)
    end = min(run.curve[axis][-1] for run in runs)
    points = np.unique(np.concatenate([run.curve[axis] for run in runs]))
    points = points[(points >= start) & (points <= end)]
    if len(points) > MAX_POINTS:
        points = np.linspace(start, end, MAX_POINTS)
    return points, np.stack([np.interp(points, run.curve[axis], run.values) for run in runs])
