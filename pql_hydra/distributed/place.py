"""Which of a run's processes this is, and what its share is. Importing this imports no torch."""

from __future__ import annotations

import os
from dataclasses import dataclass

from pql_hydra.errors import InputError


@dataclass(frozen=True)
class Place:
    rank: int = 0  # 0 leads: it evaluates, and writes the folder and the logs
    size: int = 1
    local_rank: int = 0  # these two are of the processes on this machine
    local_size: int = 1

    @classmethod
    def given_by_torchrun(cls) -> Place:
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        if not all(name in os.environ for name in names):
            return cls()
        return cls(*(int(os.environ[name]) for name in names))

    def share(self, total: int) -> int:
        """The first processes get what does not divide."""
        return total // self.size + (self.rank < total % self.size)

    def require_enough(self, key: str, total: int, each: int = 1) -> None:
        if total < each * self.size:
            raise InputError(
                f"{key}={total} is the total of all {self.size} processes, and must be at least "
                f"{each * self.size}."
            )

    def own_device(self, device: str) -> str:
        """The leader's `device` as this process has it."""
        if device == "cpu" or self.local_size == 1:
            return device
        if device != "cuda:0":
            raise InputError(
                f"device={device}: each process takes the GPU of its local rank. Give device=cuda, "
                "and choose the GPUs with CUDA_VISIBLE_DEVICES."
            )
        return f"cuda:{self.local_rank}"
