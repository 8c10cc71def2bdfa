"""Errors that are shown as one message, without a traceback."""

from __future__ import annotations

import difflib
from typing import Iterable


class InputError(ValueError):
    """The user's input cannot work. Commands exit with status 2."""


class TrainingError(RuntimeError):
    """A run cannot go on, for a known reason. Commands exit with status 1."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence giving the valid names nearest to `name`, or all of them if none is near."""
    by_lower = {option.lower(): option for option in valid}
    near = difflib.get_close_matches(name.lower(), by_lower, n=3, cutoff=0.6)
    if near:
        return f"Did you mean {' or '.join(by_lower[option] for option in near)}?"
    return f"Valid names: {', '.join(sorted(by_lower.values()))}."
