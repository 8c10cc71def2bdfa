"""Keeps evaluation's conditions the same from one evaluation of a run to the next."""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch

from pql_hydra.tasks.base import RunInfo


@contextlib.contextmanager
def fixed_conditions(run_info: RunInfo) -> Iterator[None]:
    """For resets, events and curricula: in evaluation they see step 0. A level that followed the
    run's step would make later evaluations harder, and so best.pt an early policy."""
    steps = run_info.steps
    if run_info.evaluating:
        run_info.steps = torch.zeros_like(steps)
    try:
        yield
    finally:
        run_info.steps = steps
