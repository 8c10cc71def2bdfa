"""The config of a resumed run: the saved one, with the few changes that can apply."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pql_hydra.config.composer import Request
from pql_hydra.config.presets import WORD
from pql_hydra.config.schema import Config
from pql_hydra.envs.registry import backend_of
from pql_hydra.errors import InputError
from pql_hydra.runtime.schedule import COUNTS
from pql_hydra.settings import flatten

BUDGETS = ("max_steps", "max_seconds")
MODEL = "task.kwargs.model"
MOVABLE = (MODEL, "task.kwargs.motion")  # files, which must still fit
WORKED_OUT = ("sim", "preset", *(f"topology.{count}" for count in COUNTS))
CHANGEABLE = (
    *BUDGETS,
    "device",
    "threads",
    "compile",
    "mixed_precision",
    "log_every_seconds",
    "topology",
    "logger",
    "sim.threads",
    "sim.max_contacts",
    "sim.max_constraints",
    "logger.mode",
    "logger.video",
    "topology.actor_device",
    "topology.value_device",
    "topology.policy_device",
    "eval.episodes",
    "eval.every_seconds",
    "eval.every_steps",
    "checkpoint.every_seconds",
    "checkpoint.replay",
    "eval.max_episode_steps",
    "hang_seconds",
    "name",
    "stop_at",
    "stop_at_return",
    "checkpoint.keep_every_steps",
    "cuda_graphs",
    "logger.upload_checkpoint",
)


def resumed_values(saved: dict[str, Any], request: Request) -> dict[str, Any]:
    """Update `saved` with what `request` gave. Repeating a saved value is no change."""
    old, new = dict(flatten(saved)), dict(flatten(request.values))
    given = [
        key
        for key, text in request.given.items()
        if key not in ("resume", "format_version") and not key.startswith("hydra") and text != WORD
        if not (text == "auto" and key in WORKED_OUT)
    ]
    new_budget = any(key in given and not _same(old.get(key), new.get(key)) for key in BUDGETS)
    if new_budget and None in map(old.get, BUDGETS):
        saved.update(dict.fromkeys(BUDGETS))  # a lone budget is replaced, not joined
    for key in given:
        leaves = [f"{key}.name"] if f"{key}.name" in new else [key]
        if key.startswith("task.kwargs"):  # which may be a table, such as a pose
            leaves = [leaf for leaf in new if leaf.startswith(f"{key}.")] or [key]
        if key == "topology":
            leaves += [leaf for leaf in CHANGEABLE if leaf.endswith("_device")]
        for leaf in leaves:
            if key in CHANGEABLE or (
                key == "sim" and old[leaf] != new[leaf] and _stands_in(saved, new[leaf])
            ):
                group, _, name = leaf.rpartition(".")
                (saved[group] if group else saved)[name] = new.get(leaf)
            elif leaf in MOVABLE and leaf in old:
                saved["task"]["kwargs"][leaf.rpartition(".")[2]] = new[leaf]
            elif leaf not in old or not _same(old[leaf], new.get(leaf)):
                was = f"the run has {old[leaf]}" if leaf in old else "the run has no such key"
                named = leaf if key.startswith("task.kwargs") else key
                raise InputError(
                    f"{named}={new.get(leaf)} cannot apply to a resumed run ({was}). "
                    f"These keys can change: {', '.join(CHANGEABLE)}."
                )
    return saved


def _stands_in(saved: dict[str, Any], name: str) -> bool:
    config = Config.parse(saved)
    sims = config.sim, config.sim.model_copy(update={"name": name, "target": None})
    old, new = (backend_of(config.task, sim).family for sim in sims)
    return bool(old) and old == new


def _same(saved: Any, given: Any) -> bool:
    if isinstance(given, str) and str(Path(given).expanduser().resolve()) == saved:
        return True
    try:
        return given == saved or float(given) == saved
    except (TypeError, ValueError):
        return False
