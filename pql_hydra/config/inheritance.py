"""What a new run takes from the one that it starts from, or is taught by, unless told otherwise."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from pql_hydra.cli.hydra_access import escaped, parsed
from pql_hydra.cli.overrides import key_of, leaves
from pql_hydra.config.per_joint import partly_changed_key
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.envs.stored_model import FOLDER, MOTION_FOLDER, StoredModel
from pql_hydra.errors import InputError
from pql_hydra.motions.keys import for_another_clip
from pql_hydra.settings import flatten
from pql_hydra.storage.checkpoint_config import config_in
from pql_hydra.storage.episodes import DEMOS_FILE, read_episodes

SOURCES = ("init_from", "algo.teacher")
#: The `algo.*` keys that weights only make sense with.
NETWORK_KEYS = (
    "body",
    "memory",
    "memory_size",
    "actor_hidden",
    "critic_hidden",
    "activation",
    "layer_norm",
    "normalize_obs",
    "num_critics",
    "num_quantiles",
    "critic_head",
    "num_atoms",
)
#: Those that say what the critics' values mean.
OBJECTIVE_KEYS = (
    "gamma",
    "horizon_growth_updates",
    "alpha",
    "value_range",
    "top_quantiles_to_drop_per_net",
    "teacher",
)


def read_config_file(path: Path) -> dict[str, Any]:
    """For `--config`. A run's own config.yaml stands for the robot, clips and demonstrations that
    the run has, and a search's result for its best trial."""
    values = read_yaml(path)
    if isinstance(values.get("best_params"), Mapping):
        return dict(values.get("config", values["best_params"]))
    if path.name != "config.yaml":
        return values
    for inside in (FOLDER, MOTION_FOLDER):
        stored = StoredModel.of_run(path.parent, inside)
        given = stored and dict(flatten(values)).get(f"task.kwargs.{stored.key}")
        # Any other file that exists was put there on purpose.
        if stored and given and (given == str(stored.original.file) or not os.path.exists(given)):
            values["task"]["kwargs"][stored.key] = escaped(str(stored.file_for_a_new_run()))
    if copy := _demos_of_run(path.parent, values):
        values["algo"]["demos"] = escaped(str(copy))
    return values


def _demos_of_run(folder: Path, values: Mapping[str, Any]) -> Path | None:
    """The run's copy, if what its config names is the original and no longer the same."""
    copy, written = folder.resolve() / DEMOS_FILE, dict(flatten(values)).get("algo.demos")
    if not (written and copy.is_file() and "algo" in values):
        return None
    saved = config_in(folder / "checkpoints" / "latest.pt")
    if saved and escaped(saved["algo"].get("demos")) != written:  # it was edited
        return None
    with contextlib.suppress(InputError):
        if read_episodes(Path(written)).digest() == read_episodes(copy).digest():
            return None
    return copy


def with_inherited(values: Mapping[str, Any], typed: Sequence[str]) -> dict[str, Any]:
    """A config file's `values`, on top of the other run's task and, for `init_from`, networks."""
    given = dict(leaves(values))
    choices = {key: [given[key]] for key in SOURCES if given.get(key)}
    for override in typed:
        if (key := key_of(override)) in (*SOURCES, "algo", "task", "resume"):
            read = parsed(override)
            given[key] = "" if read.is_sweep_override() else read.value()
            if key in SOURCES and read.is_discrete_sweep():
                choices[key] = [getattr(x, "text", x) for x in read.sweep_iterator()]
            else:
                choices[key] = [given[key]] if given[key] else []
    source = next((key for key in SOURCES if choices.get(key)), None)
    if source is None or given.get("resume"):
        return dict(values)
    whole = [x for x in typed if key_of(x) != partly_changed_key(x)]  # a table of gains merges
    replaced = {*dict(leaves(values)), *map(key_of, whole)}
    first, *others = (
        _inherited(Path(str(path)).expanduser(), source, given, replaced)
        for path in choices[source]
    )
    for other in others:  # a sweep's jobs share what they inherit
        for key in sorted({*first, *other}):
            if first.get(key) != other.get(key):
                raise InputError(
                    f"The runs that {source} names differ in {key}. Give that key yourself, or "
                    "start one sweep for each."
                )
    if isinstance(values.get("algo"), str):  # which names the algorithm already
        first.pop("algo.name", None)
    return {**escaped(first), **values}


def _inherited(path: Path, source: str, given: Mapping[str, Any], replaced: set[str]) -> Any:
    """The dotted keys that come from the checkpoint at `path`, or the run's latest one."""
    if path.is_dir():
        path = next(path.glob("latest.pt"), path / "checkpoints" / "latest.pt")
    saved = config_in(path)  # if it is damaged, loading its weights will say so
    taken: dict[str, Any] = {}
    if "task" in saved and not {"task", "task.name", "task.target"} & given.keys():
        for inside in (FOLDER, MOTION_FOLDER):
            stored = StoredModel.beside(path, inside)
            if stored and stored.key and f"task.kwargs.{stored.key}" not in replaced:
                saved["task"]["kwargs"][stored.key] = str(stored.file_for_a_new_run())
        taken["task"] = for_another_clip(saved["task"], replaced)
        if saved["sim"].get("target") and not {"sim", "sim.name"} & given.keys():
            taken["sim"] = {key: x for key, x in saved["sim"].items() if key != "threads"}
    elif "task" in saved:  # the task is named again, or another in its place
        name = given.get("task", given.get("task.name", saved["task"]["name"]))
        if str(name).lower() == saved["task"]["name"].lower():
            taken["task"] = {key: x for key, x in saved["task"].items() if key == "revision"}
    algo = saved.get("algo", {}) if source == "init_from" else {}
    chosen = given.get("algo", given.get("algo.name", algo.get("name")))
    if algo and str(chosen).lower() == algo["name"]:
        keys = {"name", *NETWORK_KEYS, *OBJECTIVE_KEYS}
        taken["algo"] = algo if algo.get("target") else {k: algo[k] for k in keys if k in algo}
    replaced = replaced - {"algo", "sim", "task"}  # choosing a group does not replace its keys
    return {
        key: value
        for key, value in leaves(taken)
        if not any(f"{key}.".startswith(f"{other}.") for other in replaced)
    }
