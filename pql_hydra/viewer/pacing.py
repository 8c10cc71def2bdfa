"""Keeps a simulation in real time, and skips pictures to do so."""

from __future__ import annotations

import time
from typing import Callable

FRAME = 1 / 30  # seconds between two pictures, at least
STEPPING_PER_DRAWING = 4  # the time that a late simulation gets, over that of its last picture
MAX_LAG = 0.2  # seconds that are made up for, besides those spent on drawing


class Pacer:
    """`step` advances `dt` seconds. `draw` is called only when there is something new to see."""

    def __init__(
        self,
        dt: float,
        step: Callable[[], None],
        draw: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.dt, self.step, self.draw, self.clock = dt, step, draw, clock
        self.changed = True  # since the last picture
        self._next_step = self._next_picture = clock()
        self._drawing_seconds = 0.0
        self._paused = False

    def advance(self, paused: bool) -> float:
        """Do what is due, and return the seconds until more is."""
        if self._paused:
            self._next_step = self.clock()
        self._paused = paused
        if not paused:
            self._catch_up()
        if self.changed and (start := self.clock()) >= self._next_picture:
            self.draw()
            self.changed = False
            self._drawing_seconds = self.clock() - start
            # Slow pictures take at most half of the time, as a run may be training beside this.
            self._next_picture = start + max(FRAME, 2 * self._drawing_seconds)
        due = float("inf") if paused else self._next_step
        if self.changed:
            due = min(due, self._next_picture)
        return max(0.0, due - self.clock())

    def _catch_up(self) -> None:
        now = self.clock()
        self._next_step = max(self._next_step, now - self._drawing_seconds - MAX_LAG)
        deadline = now + max(FRAME, STEPPING_PER_DRAWING * self._drawing_seconds)
        while self._next_step <= self.clock() < deadline:
            self.step()
            self._next_step += self.dt
            self.changed = True
