"""Notices a run that has diverged or exploded, before anything saves it."""

from __future__ import annotations

import logging
import math

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.core.errors import TrainingError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)


class Health(Hook):
    def __init__(self, folder: RunFolder, value_limit: float) -> None:
        self.folder, self.limit = folder, f"task.value_limit={value_limit:g}"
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
                f"Most steps give values that are not finite or beyond {self.limit}. "
                "Check the task with `python -m pql_hydra.doctor task=...`."
            )
        if bad > 1e-3 * row["env_steps"]:
            self._warn("worlds", f"{bad} steps exploded or passed {self.limit}, and were dropped.")

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        """A task may log an infinite term, such as the time to a goal that was never reached."""
        for name in [name for name, value in row.items() if not math.isfinite(value)]:
            self._warn(name, f"{name} is not finite, so it is left out of such rows.")
            del row[name]

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            log.warning("%s", message)
