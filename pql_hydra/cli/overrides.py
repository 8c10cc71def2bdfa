"""Rewrites overrides as people type them into overrides that Hydra accepts."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode

from pql_hydra.cli.hydra_access import ConfigLoader, escaped, hydra_errors, parsed
from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.hints import other_task_hint
from pql_hydra.settings import flatten

GROUPS = ("algo", "task", "sim", "topology", "logger", "preset")
PATH_KEYS = (
    "resume",
    "init_from",
    "algo.teacher",
    "algo.demos",
    "hydra.run.dir",
    "hydra.sweep.dir",
)
OPEN_PREFIXES = ("task.kwargs.", "task.presets.")  # below these, any key may be added
Options = Callable[[str], Sequence[str]]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_choice(override: str, options: Options) -> bool:
    """Whether it picks an option of a group, which may be one of the user's own."""
    key = key_of(override)
    if override.partition("=")[2].startswith("{"):  # which sets keys
        return False
    if key in GROUPS or "/" in key or "@" in key:
        return True
    return bool(re.fullmatch(r"[\w-]+", key) and key != "hydra" and options(key))


def keys_set_by(overrides: Iterable[str]) -> set[str]:
    """With those inside a value such as `{gamma:0.9}`."""
    values = {key_of(x): parsed(x).value() for x in overrides if not x.startswith("~")}
    return {*values, *dict(flatten(values))}


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """As `flatten`, but an argument of the task whose keys are patterns stays one value."""
    for key, value in values.items():
        path = f"{prefix}{key}"
        if isinstance(value, Mapping) and (
            not path.startswith("task.kwargs.")
            or all(re.fullmatch(r"[\w.-]+", str(k)) for k in value)
        ):
            yield from leaves(value, f"{path}.")
        else:
            yield path, value


def literal(value: Any) -> str:
    """`value` in Hydra's override grammar."""
    if hasattr(value, "tolist"):  # NumPy's or torch's
        value = value.tolist()
    if isinstance(value, Mapping):
        keys = (re.sub(r"[\\()[\]{}:=, ]", r"\\\g<0>", str(key)) for key in value)
        return "{" + ",".join(f"{k}:{literal(x)}" for k, x in zip(keys, value.values())) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(literal, value)) + "]"
    if value is None:
        return "null"
    if isinstance(value, (bool, int, float)):
        return str(value)
    return QuotedString(str(value), Quote.single).with_quotes()


def tidy(override: str, options: Options) -> str:
    """Fixes the letter case of a group's options, and makes any other override `readable`."""
    head, equals, value = override.partition("=")
    if not equals:
        return readable(override)
    names = value[1:-1] if re.fullmatch(r"(['\"])[^'\"]*\1", value) else value
    if head == "logger.name" and names.lower() not in options("logger"):
        raise InputError(f"{override}: must be wandb, tensorboard or none. name=TEXT names a run.")
    if head in (f"{group}.name" for group in GROUPS) and head != "task.name":
        head = head.partition(".")[0]  # a name alone would mislabel another option's settings
    group = head.lstrip("+")
    is_plain = re.fullmatch(r"[\w-]+", group) and re.fullmatch(r"[\w, -]+", names)
    if (head in GROUPS and "(" not in names) or (is_plain and is_choice(override, options)):
        return f"{head}=" + ",".join(_option(group, x.strip(), options) for x in names.split(","))
    return readable(f"{head}={value}")


def readable(override: str) -> str:
    """Quotes text that Hydra would misread."""
    head, equals, value = override.partition("=")
    if not equals and not head.startswith("~"):
        raise InputError(f"Cannot read {override!r}: write KEY=VALUE, with no spaces around '='.")
    if head == "name" and value != "null" and value[:1] not in "'\"" and "," not in value:
        return f"name={literal(value)}"  # 007 and [draft] are text
    if head.startswith(OPEN_PREFIXES):
        head = f"++{head}"
    is_path = head in PATH_KEYS and value not in ("", "null") and value[0] not in "'\""
    if not is_path and _parses(f"{head}{equals}{value}"):
        return f"{head}{equals}{value}"
    if not _parses(f"{head}=0") or (not is_path and value[:1] in "[{'\""):
        hint = "Check its brackets, quotes and spaces. Text needs inner quotes: \"KEY='[ab]c'\"."
        if not value.isascii():
            hint = f"In a list, text with accents needs quotes, as in \"{head}=['é']\"."
        raise InputError(f"Cannot read {override!r}. {hint}")
    parts = [Path(part).expanduser() for part in value.split(",")] if is_path else []
    can_sweep = head in ("init_from", "algo.teacher", "algo.demos")
    if head == "algo.demos" and "null" in value.split(","):  # with them and without
        return f"{head}=" + ",".join(literal(None if x == "null" else x) for x in value.split(","))
    if can_sweep and len(parts) > 1 and all(map(Path.exists, parts)):
        return f"{head}=" + ",".join(literal(escaped(str(part))) for part in parts)
    exists = is_path and Path(value).expanduser().exists()  # then ${...} is part of its name
    return f"{head}={literal(escaped(value) if exists else value)}"


def with_groups_added(loader: ConfigLoader, overrides: Sequence[str]) -> list[str]:
    """Puts a + before each group that no defaults list names, such as `experiment`."""
    choices, options = choices_among(loader, overrides), loader.options(overrides)
    unsure = [x for x in choices if x[0] not in "+~" and key_of(x) not in GROUPS]
    unsure = [x for x in unsure if options(key_of(x)) and not x.startswith("hydra")]
    if not unsure:
        return list(overrides)
    # One group's file may name another, so Hydra is asked which of the spellings it takes.
    tried = {x: f"{key_of(x)}={_one_option(x, options(key_of(x)))}" for x in unsure}
    for count in range(len(unsure)):
        for added in itertools.combinations(unsure, count):
            trial = [f"+{tried[x]}" if x in added else tried.get(x, x) for x in choices]
            with contextlib.suppress(HydraException):
                loader.compute_defaults_list("config", trial, RunMode.MULTIRUN)
                return [f"+{x}" if x in added else x for x in overrides]
    return [f"+{x}" if x in unsure else x for x in overrides]


def is_chosen_by_a_file(loader: ConfigLoader, group: str, overrides: Sequence[str]) -> bool:
    """Whether a file that `overrides` choose has `override /GROUP` in its defaults."""
    others = [x for x in choices_among(loader, overrides) if key_of(x) != group]
    if all(key_of(x) in GROUPS for x in others):
        return False
    with hydra_errors():
        found = loader.compute_defaults_list("config", others, RunMode.MULTIRUN)
    return group in found.overrides.override_choices


def choices_among(loader: ConfigLoader, overrides: Sequence[str]) -> list[str]:
    """The overrides that decide which files are read."""
    options = loader.options(overrides)
    return [x for x in overrides if is_choice(x, options) or key_of(x) == "hydra.searchpath"]


def _one_option(override: str, options: Sequence[str]) -> str:
    """The option that it picks, or one that stands in for those of a sweep."""
    first = override.partition("=")[2].split(",")[0]
    return first if first in options else options[0]


def _option(group: str, name: str, options: Options) -> str:
    valid = options(group)
    matches = [option for option in valid if option.lower() == name.lower()]
    if not matches:
        hint = other_task_hint(name) if group == "task" else ""
        raise InputError(f"Unknown option {group}={name}. {hint or suggest(name, valid)}")
    return name if name in matches else matches[0]


def _parses(override: str) -> bool:
    try:
        parsed(override)
    except HydraException:
        return False
    return True
