"""What was done to a user's model, for the start of a run and for `doctor`."""

from __future__ import annotations

import logging
from typing import Iterable, Literal, NamedTuple

log = logging.getLogger(__name__)


class Note(NamedTuple):
    kind: Literal["derived", "dropped", "replaced", "excluded", "simplified", "check"]
    text: str
    warns: bool = False  # it may be a fault in the file, not only our way of running it


def announce(notes: Iterable[Note]) -> None:
    for note in notes:
        level = logging.WARNING if note.warns else logging.INFO
        log.log(level, "Robot, %s: %s", note.kind, note.text)
