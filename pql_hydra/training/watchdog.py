"""Ends a run whose simulator has stopped answering."""

from __future__ import annotations

import contextlib
import math
import signal
import socket
import threading
from typing import Callable, Iterator

from pql_hydra.errors import TrainingError
from pql_hydra.training.signals import STOP_SIGNALS, Interrupted, StopRequest

GRACE_SECONDS = 10.0  # that a simulator gets, after a signal, to finish the tick
INTERRUPT_SECONDS = 3.0  # and then to return to Python, where it can be interrupted
POLL_SECONDS = 0.25


class Watchdog:
    """`waiting` says whether the main thread is in the simulator. If it cannot be brought back,
    `end` is called on the watchdog's thread, with the reason."""

    def __init__(
        self,
        stop: StopRequest,
        hang_seconds: float | None,
        waiting: Callable[[], bool],
        end: Callable[[BaseException], None],
    ) -> None:
        self.stop, self.waiting, self.end = stop, waiting, end
        self.hang_seconds = hang_seconds or math.inf

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Python runs no handler while C code holds the main thread, but it does write here.
        ours, theirs = socket.socketpair()
        ours.settimeout(POLL_SECONDS)
        theirs.setblocking(False)
        thread = threading.Thread(target=self._watch, args=[ours], name="watchdog", daemon=True)
        with ours, theirs:
            before = signal.set_wakeup_fd(theirs.fileno(), warn_on_full_buffer=False)
            thread.start()
            try:
                yield
            finally:
                signal.set_wakeup_fd(before)
                theirs.shutdown(socket.SHUT_WR)
                thread.join()

    def _watch(self, signals: socket.socket) -> None:
        # Polls are counted, not seconds, so that a suspended process has not hung.
        stop, waited, checks, signalled = self.stop, 0.0, -1, False
        reason: BaseException | None = None
        while True:
            with contextlib.suppress(socket.timeout):
                if not (numbers := signals.recv(64)):
                    return
                if not signalled and (asked := [x for x in numbers if x in STOP_SIGNALS]):
                    signalled = True
                    stop.number = stop.number or asked[0]
                    if reason is None:
                        waited = 0.0
                continue
            if not self.waiting() or checks != stop.checks:
                waited, checks, reason = 0.0, stop.checks, None
                continue
            waited += POLL_SECONDS
            if reason is not None and waited >= INTERRUPT_SECONDS:
                return self.end(reason)
            if reason is None and waited >= (GRACE_SECONDS if stop.number else self.hang_seconds):
                stop.overdue = reason = Interrupted(stop.number) if stop.number else self._hung()
                waited, signalled = 0.0, True
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def _hung(self) -> TrainingError:
        return TrainingError(
            f"The simulator has not answered for hang_seconds={self.hang_seconds:g}. If it is "
            "meant to take that long, raise that key."
        )
