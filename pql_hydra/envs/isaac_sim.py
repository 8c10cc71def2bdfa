"""Starts Isaac Sim's runtime, Kit, and closes it when the process exits.

Closing Kit ends the process with status 0, whatever went wrong before. So a process that is
failing exits before Kit can close, as Isaac Sim 6 does when it is told the status.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading
from typing import Any, Iterator, NoReturn

# Isaac Lab's launcher has each of these close Kit.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGABRT, signal.SIGSEGV)


@contextlib.contextmanager
def launching() -> Iterator[contextlib.ExitStack]:
    """Start Kit within this, and put what closes it on the stack."""
    running = contextlib.ExitStack()
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    try:
        yield running
    finally:
        # After the launch, so that this runs before the exit handlers that Kit has registered.
        atexit.register(_close, running, ExitStatus())
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


class ExitStatus:
    """The status that Python is exiting with, which it does not tell its exit handlers."""

    def __init__(self) -> None:
        self._code: Any = None
        self._exit = sys.exit
        sys.exit = self._record

    def _record(self, code: Any = None) -> NoReturn:
        if threading.current_thread() is threading.main_thread():
            self._code = code
        self._exit(code)

    def value(self) -> int:
        uncaught = getattr(sys, "last_value", None)
        if uncaught is not None and not hasattr(sys, "ps1"):  # a prompt outlives its errors
            return 128 + signal.SIGINT if isinstance(uncaught, KeyboardInterrupt) else 1
        if self._code is None:
            return 0
        return self._code if isinstance(self._code, int) else 1


def _close(running: contextlib.ExitStack, status: ExitStatus) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    if status.value():
        os._exit(status.value())
    running.close()
