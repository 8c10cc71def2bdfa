"""Seconds from typing a command until it learns: with empty caches, and then on another seed.

    python -m benchmarks.starting algo=tqc task=Ant num_envs=4096

Ours is the train command itself, with W&B offline. A peer is a new process that builds the task
and its learner. It is not charged for compiling the task's code, though it races on that code.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Sequence

from benchmarks.common import TRAIN, hardware, print_table
from pql_hydra.runs.metrics import read_rows

CACHES = ("XDG_CACHE_HOME", "TMPDIR", "TORCHINDUCTOR_CACHE_DIR")
PEER = "import sys; from benchmarks.peers import start; start(sys.argv[1], sys.argv[2:])"


class Start(NamedTuple):
    seconds: float
    compile_seconds: float  # a part of them


def our_starts(keys: Sequence[str]) -> tuple[Start, Start]:
    """Cold, then warm."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: x for name, x in os.environ.items() if name not in CACHES}
        environment.update(XDG_CACHE_HOME=folder, TMPDIR=folder)
        environment.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
        cold, warm = (
            _until_it_learns([*keys, f"seed={seed}"], Path(folder, str(seed)), environment)
            for seed in (0, 1)
        )
    return cold, warm


def peer_start(name: str, keys: Sequence[str]) -> Start:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", PEER, name, *keys], stdout=subprocess.PIPE) as run:
        assert run.stdout is not None
        if b"ready\n" not in run.stdout:
            raise RuntimeError(f"{name} did not start.")
        return Start(time.perf_counter() - began, 0.0)


def _until_it_learns(keys: Sequence[str], folder: Path, environment: dict[str, str]) -> Start:
    command = [*TRAIN, *keys, "log_every_seconds=0", f"hydra.run.dir={folder}"]
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as run:
        while not any(row["value_updates"] for row in read_rows(folder / "metrics.jsonl")):
            if run.poll() is not None:
                raise RuntimeError("The run ended before it learned.")
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        run.terminate()
    return Start(seconds, json.loads((folder / "summary.json").read_text())["compile_seconds"])


def main() -> None:
    starts = zip(("Cold", "Warm"), our_starts(sys.argv[1:]))
    print(hardware())
    rows = [[name, *(f"{x:.1f}" for x in start)] for name, start in starts]
    print_table(["Cache", "Seconds to the first update", "Of which compiling"], rows)


if __name__ == "__main__":
    main()
