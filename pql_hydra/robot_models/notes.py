"""What was done to a user's model, for the start of a run and for `doctor`."""

from __future__ import annotations

import logging
from typing import Iterable, Literal, NamedTuple

log = logging.getLogger(__name__)


class Note(NamedTuple):
    kind: Literal["derived", "dropped", "replaced", "excluded", "simplified", "check"]
    text: str
    warns: bool = False  # it may be a fault in the file, not only our way of running it


def warn(notes: Iterable[Note]) -> None:
    for note in notes:
        if note.warns:
            log.warning("Robot, %s: %s", note.kind, note.text)


def summary_rows(notes: Iterable[Note]) -> dict[str, str]:
    """For the start of a run: those that are no warnings, with a row for each kind."""
    texts: dict[str, list[str]] = {}
    for note in notes:
        if not note.warns:
            texts.setdefault(f"robot, {note.kind}", []).append(note.text)
    return {heading: " ".join(parts) for heading, parts in texts.items()}
