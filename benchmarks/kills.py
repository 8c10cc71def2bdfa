"""Kill a run with SIGKILL at random moments, resume it each time, and compare the result with a
run that was never killed.

    python benchmarks/kills.py --kills 50
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import torch

from pql_hydra.storage.checkpoint import read_checkpoint

TRAIN = [sys.executable, "-m", "pql_hydra.train"]
KEYS = [
    "task=Pendulum",
    "logger=none",
    "compile=false",
    "device=cpu",
    "algo.batch_size=32",
    "topology.value_updates_per_tick=2",
    "topology.policy_updates_per_tick=1",
    "eval.episodes=2",
    "checkpoint.replay=true",
    "checkpoint.every_seconds=0.05",
    "log_every_seconds=0",
    "num_envs=256",
    "algo.lr_decay_updates=10000",  # the budget changes; the learning rates must not
    "topology.actor_steps_per_tick=1",
]


def wait_until(condition: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
    while not condition():
        if process.poll() is not None:
            sys.exit(f"A resume ended by itself, with status {process.returncode}.")
        time.sleep(0.001)


def kill_once(folder: Path, number: int, rng: random.Random) -> bool:
    """Every third kill aims at a save, and every fifth at start-up. Says if it hit a save."""

    def starts() -> int:
        about = folder / "run.json"
        return len(json.loads(about.read_text())["starts"]) if about.exists() else 0

    def saving() -> bool:
        return any((folder / "checkpoints").glob(f".*.{process.pid}.partial"))

    before = starts()
    first = [*KEYS, "max_steps=1e12", f"hydra.run.dir={folder}"]
    process = subprocess.Popen(
        TRAIN + ([f"resume={folder}"] if number else first), stdout=subprocess.DEVNULL
    )
    try:
        if number % 5 == 4:
            time.sleep(rng.uniform(0, 3))
        else:
            wait_until(lambda: starts() > before and (folder / "config.yaml").exists(), process)
            time.sleep(rng.uniform(0, 0.6))
            if number % 3 == 1:
                wait_until(saving, process)
        wait_until(lambda: process.poll() is None, process)
    finally:
        process.kill()
        process.wait()
    return saving()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        killed, unbroken = Path(scratch, "killed"), Path(scratch, "unbroken")
        during_saves = sum(kill_once(killed, number, rng) for number in range(args.kills))
        reached = read_checkpoint(killed / "checkpoints/latest.pt")["engine"]["counters"][
            "env_steps"
        ]
        budget = f"max_steps={reached + 2560}"
        for keys in ([f"resume={killed}"], [*KEYS, f"hydra.run.dir={unbroken}"]):
            subprocess.run([*TRAIN, *keys, budget], stdout=subprocess.DEVNULL, check=True)
        weights = [
            read_checkpoint(run / "checkpoints/latest.pt")["agent"] for run in (killed, unbroken)
        ]
        torch.testing.assert_close(weights[0], weights[1], atol=0, rtol=0)
        steps = [
            [
                json.loads(line)["env_steps"]
                for line in (run / "metrics.jsonl").read_text().splitlines()
            ]
            for run in (killed, unbroken)
        ]
        if steps[0] != steps[1]:
            sys.exit("The killed run's metrics have missing or repeated rows.")
    print(
        f"{args.kills} kills, {during_saves} during a save: all resumed. After {steps[0][-1]:,} "
        "steps the weights equal an unbroken run's, and no row is missing or repeated."
    )


if __name__ == "__main__":
    main()
