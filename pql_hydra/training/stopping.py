"""Finishing before the budget is spent: `stop_at_return`, and the user's callbacks."""

from __future__ import annotations

from typing import Callable, Sequence

from pql_hydra.core.agent import Agent
from pql_hydra.training.hooks import Hook, Row

Callback = Callable[[Row], object]


class Stopping(Hook):
    def __init__(self, goal: float | None, callbacks: Sequence[Callback]) -> None:
        self.goal, self.callbacks = goal, callbacks
        self.reason: str | None = None

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if "eval/return" in row:
            answers = [bool(callback(dict(row))) for callback in self.callbacks]
            is_clean = not row.get("eval/exploded_share")
            if self.goal is not None and is_clean and row["eval/return"] >= self.goal:
                self.reason = "stop_at_return"
            elif any(answers):
                self.reason = "callback"
