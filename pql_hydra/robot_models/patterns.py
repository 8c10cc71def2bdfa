"""Finds a model's parts by the names and patterns that a user gives."""

from __future__ import annotations

import re
from typing import Any, Iterable, Mapping, Sequence

from pql_hydra.errors import InputError

LISTED = 48  # names in a message


def listing(names: Iterable[str]) -> str:
    """For a message. Names that we gave start with an underscore, and are left out."""
    unique = [name for name in dict.fromkeys(names) if name and not name.startswith("_")]
    if len(unique) > LISTED:
        unique[LISTED:] = ["..."]
    return ", ".join(unique) or "none"


def matching(key: str, pattern: Any, *groups: Mapping[Any, str]) -> list[Any]:
    """The entries whose names match in full, in the first group that has any. Failing that, the
    same for names that contain a match."""
    for group in groups:
        if re.escape(str(pattern)) != pattern and pattern in group.values():  # such as leg[0]
            return [entry for entry, name in group.items() if name == pattern]
    try:
        expression = re.compile(str(pattern))
    except re.error as error:
        raise InputError(f"{key}={pattern} is not a regular expression: {error}.") from None
    for match in (expression.fullmatch, expression.search):
        for group in groups:
            if found := [entry for entry, name in group.items() if match(name)]:
                return found
    return []


def joints_matching(key: str, pattern: Any, names: Sequence[str]) -> list[str]:
    """In the order of `names`. Refuses a pattern that matches none."""
    found = matching(key, pattern, dict(zip(names, names)))
    if not found:
        raise InputError(f"{key}: {pattern} matches no joint. It can name: {listing(names)}.")
    return found


def by_joint(key: str, value: Any, names: Sequence[str]) -> dict[str, Any]:
    """The number for each joint that `value` names. That is None, one number for all, or
    {pattern: number}, where a later pattern wins."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    return {
        name: number
        for pattern, number in value.items()
        for name in joints_matching(key, pattern, names)
    }
