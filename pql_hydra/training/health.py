"""Notices a run that has diverged or exploded, before anything saves it."""

from __future__ import annotations

import logging
import math
from typing import Callable

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.errors import TrainingError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)


class Health(Hook):
    def __init__(
        self,
        folder: RunFolder,
        value_limit: float,
        explosion_cause: Callable[[], str | None] | None = None,
    ) -> None:
        self.folder, self.value_limit, self.explosion_cause = folder, value_limit, explosion_cause
        self._warned_of: set[str] = set()

    def require(self, row: Row, agent: Agent) -> None:
        learned = (name for name in row if not name.startswith("task/"))
        broken = [name for name in learned if not math.isfinite(row[name])]
        if not torch.stack([x.isfinite().all() for x in agent.state_dict().values()]).all():
            broken.append("a weight")
        if broken:
            raise TrainingError(
                f"{broken[0]} is not finite at step {row['env_steps']:,}. {self.folder.last_good} "
                "A new run with lower learning rates or a lower task.reward_scale may do better."
            )
        if row.get("value/clipped_share", 0) > 0.05:
            self._warn(
                "support", "Returns lie beyond the critics' support: raise algo.value_range."
            )
        bad = row["sim/bad_worlds"]
        if bad > 0.5 * row["env_steps"]:
            raise TrainingError(
                f"Most steps exploded. {self._why()} "
                "Check the task with `python -m pql_hydra.doctor task=...`."
            )
        if bad > 1e-3 * row["env_steps"] and "explosions" not in self._warned_of:
            self._warn("explosions", f"{bad:,} steps exploded, and were dropped. {self._why()}")

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        """A task may log an infinite term, such as the time to a goal that was never reached."""
        for name in [name for name, value in row.items() if not math.isfinite(value)]:
            self._warn(name, f"{name} is not finite, so it is left out of such rows.")
            del row[name]

    def _why(self) -> str:
        if self.explosion_cause is not None and (cause := self.explosion_cause()):
            return f"In the latest, {cause}."
        return (
            "The simulator gave up on them, or their state was not finite or beyond "
            f"task.value_limit={self.value_limit:g}."
        )

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            log.warning("%s", message)
