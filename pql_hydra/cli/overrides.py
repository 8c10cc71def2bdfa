"""Rewrites overrides as people type them into overrides that Hydra accepts."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pql_hydra.cli.hydra_access import escaped, parsed
from pql_hydra.core.settings import flatten
from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.hints import other_task_hint

GROUPS = ("algo", "task", "sim", "topology", "logger", "preset")
PATH_KEYS = ("resume", "init_from", "algo.teacher", "hydra.run.dir", "hydra.sweep.dir")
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
    if head in PATH_KEYS[1:3] and len(parts) > 1 and all(map(Path.exists, parts)):  # a sweep
        return f"{head}=" + ",".join(literal(escaped(str(part))) for part in parts)
    exists = is_path and Path(value).expanduser().exists()  # then ${...} is part of its name
    return f"{head}={literal(escaped(value) if exists else value)}"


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
