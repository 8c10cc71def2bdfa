"""Running a tick's phases on a CPU: in turn, or on one thread per role."""

from __future__ import annotations

import time
from collections import defaultdict
from concurrent import futures
from typing import Callable, Mapping

Jobs = Mapping[str, Callable[[], None]]


class SerialExecutor:
    """One role at a time. The other executors must give the same result as this one."""

    def __init__(self) -> None:
        self._busy: dict[str, float] = defaultdict(float)

    def tick(self, work: Jobs, exchange: Jobs, in_turn: bool = False) -> None:
        """Run every job of `work`, then every job of `exchange`. `in_turn` forbids overlap and
        capture, for the ticks that compile."""
        for phase in (work, exchange):
            for role, job in phase.items():
                self._timed(role, job)

    def factorise(self, role: str, job: Callable[[], None]) -> None:
        """Run `job`, which factorises matrices, as part of `role`'s exchange. No two may overlap:
        on a GPU they share one cuSOLVER handle."""
        job()

    def drain(self) -> None:
        """Wait until all that was launched, by the roles or by the caller, has finished."""

    def busy_seconds(self) -> dict[str, float]:
        """How long each role has worked since the last call."""
        totals: dict[str, float] = defaultdict(float)
        while self._busy:
            name, seconds = self._busy.popitem()
            totals[name.partition("@")[0]] += seconds  # replay's replicas count as one role
        return dict(totals)

    def close(self) -> None:
        pass

    def _timed(self, role: str, job: Callable[[], None]) -> None:
        start = time.perf_counter()
        job()
        self._busy[role] += time.perf_counter() - start


class ThreadExecutor(SerialExecutor):
    """The work phase on one thread per role. The exchange is a few copies, done in turn."""

    def __init__(self) -> None:
        super().__init__()
        self._threads: dict[str, futures.ThreadPoolExecutor] = {}

    def tick(self, work: Jobs, exchange: Jobs, in_turn: bool = False) -> None:
        if in_turn or not work:
            return super().tick(work, exchange)
        # The last job, the actor's, stays on this thread: simulators may be tied to theirs.
        *others, last = work.items()
        running = [self._thread(role).submit(self._timed, role, job) for role, job in others]
        try:
            self._timed(*last)
        finally:
            futures.wait(running)
        for future in running:
            future.result()  # raises a role's exception here, with its traceback
        return super().tick({}, exchange)

    def close(self) -> None:
        while self._threads:
            self._threads.popitem()[1].shutdown()

    def _thread(self, role: str) -> futures.ThreadPoolExecutor:
        if role not in self._threads:
            self._threads[role] = futures.ThreadPoolExecutor(1, thread_name_prefix=role)
        return self._threads[role]
