"""Reads run folders, and groups them by what was varied."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, Iterable, List, Sequence

import numpy as np

from pql_hydra.cli.overrides import key_of
from pql_hydra.config.yaml_file import read_saved_config
from pql_hydra.errors import InputError
from pql_hydra.runs.evaluations import exploded_share, grid_points, is_evaluation
from pql_hydra.runs.folder import RunFolder, read_json
from pql_hydra.runs.metrics import SHARE, TERM, read_rows
from pql_hydra.runs.recovery import saved_config
from pql_hydra.settings import flatten
from pql_hydra.sweeps.job import JOB_FILE
from pql_hydra.sweeps.ledger import SWEEP_FILE, missing_jobs

# Choosing one of these sets many other keys, which then need no mention.
CHOICES = ("algo.name", "sim.name", "topology.name", "preset")
IGNORED = ("seed", "resume", "log_every_seconds", "logger.", "checkpoint.", "eval.")
MAX_POINTS = 300
MARKS = ("metrics.jsonl", "run.json", JOB_FILE)  # any of which shows a run's folder
RETURN = "eval/return"
# Metrics that count explosions, and so are not spoilt by them.
ABOUT_EXPLOSIONS = ("eval/exploded_share", "eval/bad_worlds", "train/exploded_share")
AXES = ("env_steps", "seconds")
BY_MACHINE = ("threads", "sim.threads")  # which count only if a sweep set them


@dataclass
class Run:
    path: Path
    config: dict[str, Any]  # dotted keys
    status: str  # its summary's, or "exploded" if an episode of its last evaluation did
    curve: dict[str, np.ndarray]  # env_steps and seconds, wherever the metric was logged
    values: np.ndarray  # the metric there
    explosions: dict[str, list[float]]  # the same axes, at the evaluations that exploded
    final: float | None  # the metric at the end of a finished run
    logged: set[str]  # every key in its metrics
    given: tuple[str, ...] = ()  # the keys that its sweep set
    terms: dict[str, float] = field(default_factory=dict)  # in the last evaluation, by label
    metric: str = RETURN
    spent: dict[str, float] = field(default_factory=dict)  # env_steps and seconds, in all

    @property
    def task(self) -> str:
        name = self.config.get("task.name")
        return str(self.config["task.id"] if name == self.config.get("task.library") else name)

    @property
    def lower_is_better(self) -> bool:
        """Whether its config says so of this metric."""
        return self.metric == _own_metric(self.config) and bool(
            self.config.get("eval.lower_is_better")
        )

    @property
    def exploded(self) -> bool:
        return self.status == "exploded"

    def first_reaching(self, threshold: float | None, axis: str, below: bool = False) -> float:
        """When the metric first reached `threshold`; infinity if it never did, or exploded."""
        if threshold is None or self.exploded:
            return np.inf
        reached = self.curve[axis][self.values <= threshold if below else self.values >= threshold]
        return float(reached[0]) if len(reached) else np.inf


Groups = Dict[str, List[Run]]


def finals(runs: Sequence[Run]) -> list[float]:
    return [run.final for run in runs if run.final is not None]


def metric_of(groups: Groups) -> str:
    """The one that a task's runs were all read for."""
    return next(run.metric for runs in groups.values() for run in runs)


def representative(runs: Sequence[Run]) -> list[Run]:
    """The runs that a group's curve and terms average: those with a final value or, until there
    is one, those that have not exploded."""
    finished = [run for run in runs if run.final is not None]
    return finished or [run for run in runs if len(run.values) and not run.exploded]


def find_runs(
    folders: Iterable[Path], absent: list[str] | None = None, metric: str | None = None
) -> list[Run]:
    """`absent` gets a line for each run or job that failed, is unfinished or cannot be read.
    With no `metric`, each run gives its own `eval.metric`."""
    absent = [] if absent is None else absent
    paths: dict[Path, None] = {}
    for folder in folders:
        found = sorted({file.parent.resolve() for name in MARKS for file in folder.rglob(name)})
        if not found:
            raise InputError(f"{folder} holds no run: nothing there has a metrics.jsonl.")
        paths.update(dict.fromkeys(found))
        for file in sorted(folder.rglob(SWEEP_FILE)):
            for number, keys in missing_jobs(file.parent).items():
                absent.append(f"Job {number} of {file.parent} ({keys}): missing")
    runs = [_read_run(RunFolder(path), absent, metric) for path in paths]
    return [run for run in runs if run is not None]


def _read_run(folder: RunFolder, absent: list[str], metric: str | None) -> Run | None:
    job, summary = read_json(folder.path / JOB_FILE), read_json(folder.summary, status=str)
    overrides, status = job.get("overrides", []), summary.get("status", "unfinished")
    keys = " ".join(x for x in overrides if key_of(x) in ("algo", "task", "seed"))
    name = f"{folder.path} ({keys})" if keys else str(folder.path)
    reason = summary.get("error", job.get("error"))
    if not folder.is_used:
        absent.append(f"{name}: " + (f"failed: {reason}" if reason else "not started"))
        return None
    try:
        config = _config(folder)
    except InputError as error:
        absent.append(f"{name}: left out: {error}")
        return None
    every, metric = read_rows(folder.metrics), metric or _own_metric(config)
    evaluations = list(filter(is_evaluation, every))
    last = evaluations[-1] if evaluations else {}
    rows = [row for row in every if _is_number(row.get(metric))]
    spoilt = [] if metric in ABOUT_EXPLOSIONS else list(filter(exploded_share, evaluations))
    if spoilt and metric.startswith("eval/"):
        rows = [row for row in rows if not exploded_share(row)]
    final = None
    if spoilt and spoilt[-1] is last:
        status, share = "exploded", f"{100 * exploded_share(last):.3g}%"
        absent.append(f"{name}: exploded in {share} of its last evaluation's episodes")
    elif status != "finished":
        absent.append(f"{name}: {status}: {reason}" if reason else f"{name}: {status}")
    elif not rows:
        absent.append(
            f"{name}: {folder.metrics.name} holds no {'evaluation' if metric == RETURN else metric}"
        )
    elif metric.startswith("eval/") and rows[-1] is not last:
        absent.append(f"{name}: its last evaluation has no {metric}")
    else:
        final = float(rows[-1][metric])
    points = _on_grid(rows) if metric.startswith("eval/") else rows
    return Run(
        path=folder.path,
        config=config,
        status=status,
        curve={key: np.array([row[key] for row in points]) for key in AXES},
        values=np.array([row[metric] for row in points]),
        explosions={key: [row[key] for row in spoilt] for key in AXES},
        final=final,
        logged={key for row in every for key in row},
        given=tuple(map(key_of, overrides)),
        terms=_terms(last),
        metric=metric,
        spent={key: every[-1][key] if every else 0 for key in AXES},
    )


def _own_metric(config: dict[str, Any]) -> str:
    return f"eval/{config.get('eval.metric', 'return')}"


def _on_grid(evaluations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each at the points of `eval.every_steps` that it stands for. Those that the clock put
    between two points are left out, so that all runs have the same ones."""
    gridded = [index for index, row in enumerate(evaluations) if grid_points(row)]
    if not gridded:
        return evaluations
    points = [{**row, "env_steps": step} for row in evaluations for step in grid_points(row)]
    return [*evaluations[: gridded[0]], *points, *evaluations[gridded[-1] + 1 :]]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and math.isfinite(value)


def _terms(evaluation: dict[str, Any]) -> dict[str, float]:
    """A flag that ends its episode is true on one step, so its mean over steps says little."""
    terms = {}
    for key, value in evaluation.items():
        if key.startswith(SHARE):
            terms[f"{key[len(SHARE) :]} (share of episodes)"] = value
        elif key.startswith(TERM) and SHARE + key[len(TERM) :] not in evaluation:
            terms[f"{key[len(TERM) :]} (mean over steps)"] = value
    return {label: value for label, value in terms.items() if _is_number(value)}


def _config(folder: RunFolder) -> dict[str, Any]:
    try:
        return dict(flatten(saved_config(folder)[0]))
    except InputError:
        config = dict(flatten(read_saved_config(folder.config)))  # a part is enough to group by
        if "task.name" not in config:
            raise
        return config


def differing_keys(runs: Sequence[Run], more_choices: Sequence[str] = ()) -> list[str]:
    """The keys that set runs apart, less those that only follow from a choice that differs."""

    def varied(members: Sequence[Run], keys: Iterable[str]) -> list[str]:
        return [key for key in keys if len({repr(run.config.get(key)) for run in members}) > 1]

    choices = varied(runs, (*more_choices, *CHOICES))
    families = defaultdict(list)
    for run in runs:
        families[tuple(run.config.get(key) for key in ("name", *choices))].append(run)
    keys = {key for run in runs for key in run.config if not key.startswith(IGNORED + BY_MACHINE)}
    keys |= {key for run in runs for key in run.given if key not in ("seed", *CHOICES)}
    keys.discard("name")
    return choices + sorted({key for family in families.values() for key in varied(family, keys)})


def group_tasks(runs: Sequence[Run], absent: list[str] | None = None) -> dict[str, Groups]:
    """Each task's groups. All are labelled by the same keys, so that a label means one thing."""
    tasks = {task: [x for x in runs if x.task == task] for task in sorted({x.task for x in runs})}
    keys = ["algo.name"] if len({run.config.get("algo.name") for run in runs}) > 1 else []
    keys = list(dict.fromkeys(keys + [key for x in tasks.values() for key in differing_keys(x)]))
    return {task: group_runs(members, absent, keys) for task, members in tasks.items()}


def group_runs(
    runs: Sequence[Run], absent: list[str] | None = None, keys: Sequence[str] = ()
) -> Groups:
    """Runs of one task, under labels such as `algo=tqc, algo.gamma=0.97`. A seed counts once in a
    group, and `absent` gets a line for each repeat."""
    keys = keys or differing_keys(runs)
    groups = defaultdict(list)
    for run in runs:
        shown = [key for key in keys if key in run.config] or {"algo.name"} & run.config.keys()
        label = ", ".join(f"{key.replace('.name', '')}={run.config[key]}" for key in shown)
        groups[run.config.get("name"), label].append(run)
    names = [name for name, _ in groups]  # one that picks out a group needs no keys beside it
    labelled = {}
    for (name, label), members in groups.items():
        if name is not None:
            label = f"{name} ({label})" if names.count(name) > 1 else str(name)
        labelled[label] = _one_for_each_seed(members, [] if absent is None else absent)
    return labelled


def _one_for_each_seed(runs: list[Run], absent: list[str]) -> list[Run]:
    """Of repeats, the one that got furthest is kept, never the one with the best value."""

    def preference(run: Run) -> tuple[bool, float, bool]:
        steps = max([0, *run.curve["env_steps"], *run.explosions["env_steps"]])
        return run.final is not None or run.exploded, steps, run.exploded

    by_seed = defaultdict(list)
    for run in runs:
        by_seed[str(run.config.get("seed", run.path))].append(run)
    kept = []
    for seed, repeats in by_seed.items():
        kept.append(chosen := max(repeats, key=preference))
        for run in repeats:
            if run is not chosen:
                absent.append(f"{run.path}: left out: it repeats seed {seed} of {chosen.path}")
    return kept


def band(runs: Sequence[Run], axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Points on `axis` that all of `runs` span, and each run's value there: [P], [runs, P]."""
    start = max(run.curve[axis][0] for run in runs)
    end = min(run.curve[axis][-1] for run in runs)
    points = np.unique(np.concatenate([run.curve[axis] for run in runs]))
    points = points[(points >= start) & (points <= end)]
    if len(points) > MAX_POINTS:
        points = np.linspace(start, end, MAX_POINTS)
    return points, np.stack([np.interp(points, run.curve[axis], run.values) for run in runs])
