"""A saved run's task under other conditions."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from omegaconf import OmegaConf

from pql_hydra.cli.hydra_access import escaped, hydra_errors, parsed, plain
from pql_hydra.cli.overrides import key_of, leaves, literal, readable
from pql_hydra.config.per_joint import keep_other_joints
from pql_hydra.errors import InputError


def as_overrides(overrides: Sequence[str] | Mapping[str, Any]) -> list[str]:
    """A list of `KEY=VALUE`, from that or a dict, nested or not."""
    if isinstance(overrides, Mapping):
        return [f"{key}={literal(value)}" for key, value in leaves(overrides)]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def changed_task(task: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The `task` node, with `overrides` merged in as the train command would."""
    cfg = OmegaConf.create({"task": escaped(task)})
    for override in overrides:
        key = key_of(override)
        if key != "task.randomize" and not key.startswith("task.kwargs."):
            raise InputError(f"{key} cannot change here: only task.kwargs.* and task.randomize.")
        change = parsed(readable(override))
        if change.is_sweep_override():
            raise InputError(f"{override}: give one value or a list in brackets, or add -m.")
        with hydra_errors():
            keep_other_joints(cfg, override)
            OmegaConf.update(cfg, key, escaped(change.value()))
    return plain(cfg.task)


def choices(argument: str) -> list[str]:
    """`KEY=a,b` as `KEY=a` and `KEY=b`. It takes Hydra's lists, quotes and `range(...)`."""
    key, _, value = argument.partition("=")
    if key == "checkpoint":  # as typed, like every path
        return [argument] if Path(value).exists() else [f"{key}={x}" for x in value.split(",")]
    sweep = parsed(readable(argument))
    if not sweep.is_sweep_override():
        return [argument]
    if not sweep.is_discrete_sweep():
        raise InputError(f"{argument}: give the values, such as 0.1,0.2 or range(1,4).")
    return [f"{key}={text}" for text in sweep.sweep_string_iterator()]
