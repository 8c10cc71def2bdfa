"""Turns Ctrl-C, SIGTERM and a scheduler's warning into a request to stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Any, Callable, Iterator

STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
    if hasattr(signal, name)
]


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextlib.contextmanager
def handling(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Python delivers signals to the main thread only. Elsewhere this does nothing."""
    main = threading.current_thread() is threading.main_thread()
    # Under nohup, a hang-up is ignored and must stay so.
    numbers = [
        number
        for number in STOP_SIGNALS
        if main and not (number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN)
    ]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def raise_interrupted(number: int, _frame: Any) -> None:
    raise Interrupted(number)


class StopRequest:
    """A handler that lets the tick under way finish. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.number: int | None = None
        self.overdue: BaseException | None = None  # what the watchdog has the handler raise
        self.checks = self.presses = 0

    def __call__(self, number: int, _frame: Any) -> None:
        if self.overdue is not None:
            error, self.overdue = self.overdue, None
            raise error
        self.number = self.number or number
        if number == signal.SIGINT:
            self.presses += 1
        if self.presses > 1:
            raise Interrupted(number)

    def check(self, *_: Any) -> None:
        self.checks += 1
        if self.number is not None:
            raise Interrupted(self.number)
