"""What the benchmarks share: timing in rounds, running the train command, and tables."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

import torch

from pql_hydra.config.composer import Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Config
from pql_hydra.runs.metrics import read_rows
from pql_hydra.runtime.hardware import core_count
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.training.trainer import Trainer

TRAIN = [sys.executable, "-m", "pql_hydra.train"]
ROBOTS = Path(__file__).parents[1] / "examples/legged"
HEXAPOD = [f"task.kwargs.model={ROBOTS / 'hexapod.xml'}", "task.kwargs.feet=foot"]
HUMANOID = [f"task.kwargs.model={ROBOTS / 'humanoid.xml'}"]


def config_of(*overrides: str) -> Config:
    composer = Composer()
    return resolve(composer.request(composer.overrides(overrides)).values)


def hardware() -> str:
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{core_count()} cores ({vectors}){gpu}, torch {torch.__version__}"


def synchronize() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def rates(
    jobs: Mapping[str, Callable[[], float]], seconds: float, rounds: int = 5
) -> dict[str, float]:
    """The median rate of each job, which returns how much work it did. The jobs take turns, so
    that a machine whose speed drifts treats them alike."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            synchronize()
            start, work = time.perf_counter(), 0.0
            while not work or time.perf_counter() - start < seconds / rounds:
                work += job()
            synchronize()
            samples[name].append(work / (time.perf_counter() - start))
    return {name: statistics.median(values) for name, values in samples.items()}


def with_threads(threads: int, job: Callable[[], float]) -> Callable[[], float]:
    def run() -> float:
        torch.set_num_threads(threads)
        return job()

    return run


def matrix_product(
    size: int, device: str, dtype: torch.dtype = torch.float32
) -> Callable[[], float]:
    """A job that does one large product, and returns its floating-point operations."""
    a, b, out = (torch.randn(size, size, device=device, dtype=dtype) for _ in range(3))

    def run() -> float:
        torch.mm(a, b, out=out)
        return 2.0 * size**3

    return run


def train(folder: Path, *overrides: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Run the train command. Returns its summary and its rows."""
    subprocess.run(
        [*TRAIN, *overrides, f"hydra.run.dir={folder}"], check=True, stdout=subprocess.DEVNULL
    )
    rows = read_rows(folder / "metrics.jsonl")
    return json.loads((folder / "summary.json").read_text()), rows


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)


def engine_of(trainer: Trainer) -> PQLEngine:
    assert isinstance(trainer.engine, PQLEngine)
    return trainer.engine
