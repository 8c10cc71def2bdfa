"""What the loop does besides ticking is a list of hooks."""

from __future__ import annotations

from typing import Any, Dict, Mapping

from pql_hydra.core.agent import Agent
from pql_hydra.training.timers import Every

Row = Dict[str, float]


class Hook:
    timer: Every | None = None  # when it wants a row, in training seconds

    def wants_row(self) -> bool:
        """Now, whatever its timer says."""
        return False

    def before_tick(self, budget_used: float) -> None:
        pass

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        """The engine is paused, and `agent` is its newest state, known to be finite. Later hooks
        see what this adds to `row`. The last row of a finished run is evaluated."""

    def on_end(self, summary: Mapping[str, Any]) -> None:
        """However the run has ended."""
