"""The headline command's speed: topologies, the cost of the task code, num_envs and start-up.

python -m benchmarks.throughput
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import psutil
import torch

from benchmarks.common import (
    TRAIN,
    config_of,
    engine_of,
    hardware,
    print_table,
    rates,
    with_threads,
)
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.runs.metrics import read_rows
from pql_hydra.runtime.hardware import core_count
from pql_hydra.training.trainer import Trainer

HEADLINE = ["algo=tqc", "task=Ant", "device=cpu", "num_envs=4096"]


def ticking(*overrides: str) -> Callable[[], float]:
    trainer = Trainer(config_of(*HEADLINE, *overrides))
    engine = engine_of(trainer)
    while not engine.counters.value_updates:
        engine.tick()

    def run() -> float:
        engine.tick()
        return engine.steps_per_tick

    return with_threads(int(trainer.config.threads), run)


def topologies(seconds: float) -> None:
    jobs = {"pql": ticking("topology=pql")}
    for threads in sorted({1, core_count()}):
        jobs[f"serial, threads={threads}"] = ticking("topology=serial", f"threads={threads}")
    found = rates(jobs, seconds)
    print_table(
        ["Topology", "Steps a second", "pql against it"],
        [[name, f"{rate:,.0f}", f"{found['pql'] / rate:.2f}x"] for name, rate in found.items()],
    )


def task_code(seconds: float) -> None:
    """Bare stepping gets the same states and controls, so it has the same contacts."""
    config = config_of(*HEADLINE)
    torch.set_num_threads(int(config.threads))
    env: Any = build_env(backend_of(config.task, config.sim), config.num_envs, "cpu")
    bare = env.physics.batch
    env.reset(0, stagger=True)
    spent, steps = {"environment": 0.0, "bare": 0.0}, 0
    while spent["environment"] < seconds:
        action = 2 * torch.rand(env.num_envs, env.spec.action_dim) - 1
        before = bare.state.copy()
        start = time.perf_counter()
        bare.ctrl[:] = action.numpy()
        bare.step(nstep=env.task.substeps)
        spent["bare"] += time.perf_counter() - start
        bare.state[:] = before
        start = time.perf_counter()
        env.step(action)
        spent["environment"] += time.perf_counter() - start
        steps += env.num_envs
    speeds = [f"{steps / total:,.0f}" for total in spent.values()]
    header = ["Ant steps a second", "Bare mujoco.batch", "Share"]
    print_table(header, [[*speeds, f"{spent['bare'] / spent['environment']:.0%}"]])


def watch(*overrides: str) -> tuple[float, list[dict[str, Any]], float]:
    """Seconds from launch to the first update's row, all rows, and the peak resident bytes."""
    with tempfile.TemporaryDirectory() as folder:
        start, first, peak = time.perf_counter(), 0.0, 0
        keys = [*HEADLINE, *overrides, "log_every_seconds=0", f"hydra.run.dir={folder}"]
        process, metrics = (
            psutil.Popen(TRAIN + keys, stdout=subprocess.DEVNULL),
            Path(folder, "metrics.jsonl"),
        )
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            if not first and any(row["value_updates"] for row in read_rows(metrics)):
                first = time.perf_counter() - start
            time.sleep(0.1)
        return first, read_rows(metrics), peak


def start_up(_seconds: float) -> None:
    times = [watch("max_seconds=3", "eval.episodes=1")[0] for _ in range(2)]
    print_table(["Launch to first update, with a warm compile cache"], [[f"{times[1]:.1f} s"]])


def scaling(seconds: float) -> None:
    """Updates for each transition stay equal by themselves, and replay is held so."""
    jobs, peaks = {}, {}
    for factor in (1, 10):
        keys = [f"num_envs={4096 * factor}", "topology.replay_capacity=204800"]
        peaks[keys[0]] = watch(*keys, "max_steps=409600", "eval.episodes=1")[2]
        jobs[keys[0]] = ticking(*keys)
    found = rates(jobs, seconds)
    print_table(
        ["Environments", "Microseconds a transition", "Peak memory"],
        [
            [name, f"{1e6 / rate:.1f}", f"{peaks[name] / 1e6:,.0f} MB"]
            for name, rate in found.items()
        ],
    )


def main() -> None:
    tables = {table.__name__: table for table in (topologies, task_code, start_up, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--seconds", type=float, default=10.0, help="for each measurement")
    args = parser.parse_args()
    print(hardware())
    for name in args.tables:
        tables[name](args.seconds)


if __name__ == "__main__":
    main()
