"""TensorBoard. No failure in here may stop a run."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, Callable, Mapping

from pql_hydra.core.agent import Agent
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)


class TensorBoardSink(Hook):
    """Points later than `env_steps`, where the run goes on from, are hidden."""

    def __init__(self, folder: Path, env_steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer: Any = None
        self._failed = False
        self._attempt(
            lambda: setattr(self, "writer", SummaryWriter(folder, purge_step=env_steps + 1))
        )

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        def write() -> None:
            for key, value in row.items():
                self.writer.add_scalar(key, value, row["env_steps"])
            self.writer.flush()

        self._attempt(write)

    def on_end(self, summary: Mapping[str, Any]) -> None:
        self._attempt(lambda: self.writer.close())

    def _attempt(self, action: Callable[[], Any]) -> None:
        try:
            if not self._failed:
                action()
        except Exception as error:
            self._failed = True
            log.warning("TensorBoard failed (%s). Training goes on, as does metrics.jsonl.", error)
