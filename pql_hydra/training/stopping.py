"""Finishing before the budget is spent: `stop_at`, `stop_at_return`, and the user's callbacks."""

from __future__ import annotations

from typing import Callable, Sequence

from pql_hydra.config.schema import Config
from pql_hydra.core.agent import Agent
from pql_hydra.runs.objective import goal_reached
from pql_hydra.training.hooks import Hook, Row

Callback = Callable[[Row], object]


class Stopping(Hook):
    def __init__(self, config: Config, callbacks: Sequence[Callback]) -> None:
        self.config, self.callbacks = config, callbacks
        self.reason: str | None = None

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        if "eval/return" in row:
            answers = [bool(callback(dict(row))) for callback in self.callbacks]
            # An idle policy may well meet a goal such as not falling.
            is_trained = row["value_updates"] or row["policy_updates"] or self.config.init_from
            if is_trained and (key := goal_reached(self.config, row)):
                self.reason = key
            elif any(answers):
                self.reason = "callback"
