"""`task.revision`: which release's tasks a run has. A stored run keeps the one that it began with.

Code that changes what a shipped task does by default asks `revision()` while the task is built, or
`task.revision` later, and keeps the old behaviour for a lower number. It is not an argument, so
that it reaches through a user's subclass, whatever that takes.

1. Release 0.1.0.
2. A legged robot's file is taken with its wheels, linkages and actuators' dynamics, and an
   observation's `scale` applies to its noise too. A foot is sensed at its middle, and a biped has
   rewards, damping, action scales and a gait period of its own.
"""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Iterator

LATEST = 2
_current = ContextVar("revision", default=LATEST)


def revision() -> int:
    return _current.get()


@contextlib.contextmanager
def building_at(number: int) -> Iterator[None]:
    token = _current.set(number)
    try:
        yield
    finally:
        _current.reset(token)
