"""The training clock, and when the loop logs, evaluates and saves."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from typing import Any, Iterator, Mapping

EVALUATION_SHARE = 0.035  # of training time; the final evaluation comes on top
SHORTEST_GAP = 5.0  # seconds


@dataclasses.dataclass
class Progress:
    """What a run has spent and reached, over all its resumes."""

    seconds: float = 0.0
    eval_seconds: float = 0.0  # a part of `seconds`
    best_return: float | None = None  # that of best.pt
    best_score: float | None = None  # its `eval.metric`, unless that is the return
    grid_from: int = 0  # the step below which the grid of evaluations has been done
    refill_seconds: float = 0.0  # the part of `seconds` in which a resume gathered replay again

    def charged(self, counters: Mapping[str, Any]) -> tuple[int, float]:
        """The steps and seconds that count against the budget. Refilling replay does not."""
        steps = counters["env_steps"] - counters.get("refill_steps", 0)
        return steps, self.seconds - self.refill_seconds

    @property
    def best(self) -> tuple[float, float] | None:
        """The score and the return of best.pt."""
        if self.best_return is None:
            return None
        return self.best_return if self.best_score is None else self.best_score, self.best_return

    @contextlib.contextmanager
    def clock(self, name: str = "seconds") -> Iterator[None]:
        """What does not finish is not counted, or a hang would spend the budget."""
        start = time.perf_counter()
        yield
        setattr(self, name, getattr(self, name) + time.perf_counter() - start)


class Every:
    """Due each time the clock passes a multiple of `period`."""

    def __init__(self, period: float, now: float) -> None:
        self.period, self.last, self.earliest = period, now, now

    def due(self, now: float) -> bool:
        if now < self.earliest or (self.period and now // self.period == self.last // self.period):
            return False
        self.last = now
        return True

    def done(self, now: float) -> None:
        """Leave training half a period, even if the job took longer than a period."""
        self.earliest = now + self.period / 2


class EvaluationTimer(Every):
    """For `eval.every_seconds=auto`: due as often as its share of the time allows."""

    def __init__(self, progress: Progress, gap: float = SHORTEST_GAP) -> None:
        super().__init__(0.0, progress.seconds + gap)
        self.progress, self.spent, self.gap = progress, progress.eval_seconds, gap

    def done(self, now: float) -> None:
        cost, self.spent = self.progress.eval_seconds - self.spent, self.progress.eval_seconds
        self.earliest = now + max(self.gap, cost / EVALUATION_SHARE)

    def forget_cost(self) -> None:
        """Evaluations have become cheaper, so the last one says nothing of when the next is due."""
        self.earliest = min(self.earliest, self.last + self.gap)
