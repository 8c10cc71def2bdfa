"""A saved run's task under other conditions."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser

from pql_hydra.config.overrides import key_of, leaves, literal, tidy
from pql_hydra.errors import InputError


def as_overrides(overrides: Sequence[str] | Mapping[str, Any]) -> list[str]:
    """A list of `KEY=VALUE`, from that or a dict, nested or not."""
    if isinstance(overrides, Mapping):
        plain = ((k, x.tolist() if hasattr(x, "tolist") else x) for k, x in leaves(overrides))
        return [f"{key}={literal(value)}" for key, value in plain]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def changed_task(task: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The `task` node, with `overrides` merged in as the train command would."""
    result = dict(task)
    for override in overrides:
        key = key_of(override)
        if key != "task.randomize" and not key.startswith("task.kwargs."):
            raise InputError(f"{key} cannot change here: only task.kwargs.* and task.randomize.")
        parsed = OverridesParser.create().parse_override(tidy(override, lambda _group: ()))
        if parsed.is_sweep_override():
            raise InputError(f"{override}: give one value or a list in brackets, or add -m.")
        change = parsed.value()
        for name in reversed(key.split(".")[1:]):
            change = {name: change}
        result = _merged(result, change)
    return result


def choices(argument: str) -> list[str]:
    """`KEY=a,b` as `KEY=a` and `KEY=b`. It takes Hydra's lists, quotes and `range(...)`."""
    head, _, value = argument.partition("=")
    if not key_of(argument).startswith("task."):  # as typed, like every path
        return [argument] if Path(value).exists() else [f"{head}={x}" for x in _split(argument)]
    parsed = OverridesParser.create().parse_override(tidy(argument, lambda _group: ()))
    if not parsed.is_sweep_override():
        return [argument]
    if not parsed.is_discrete_sweep():
        raise InputError(f"{argument}: give the values, such as 0.1,0.2 or range(1,4).")
    return [f"{head}={text}" for text in parsed.sweep_string_iterator()]


def _split(argument: str) -> list[str]:
    if "=" not in argument:
        raise InputError(f"Cannot read {argument!r}: write KEY=VALUE. --help lists the keys.")
    return argument.partition("=")[2].split(",")


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return new
    return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
