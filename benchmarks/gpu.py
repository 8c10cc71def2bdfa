"""What compiling, graphs and streams each gain on a GPU, and then Ant's learning curve.

    python -m benchmarks.gpu

The learning curve gets whatever is left of --minutes. Without CUDA this runs at a small size on
the CPU, where threads stand in for streams and nothing is captured: a check of the script only.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Callable

import torch

from benchmarks.common import (
    config_of,
    engine_of,
    hardware,
    matrix_product,
    print_table,
    rates,
    train,
)
from benchmarks.updates import update_flops
from pql_hydra.core.algorithm import REFRESH_EVERY
from pql_hydra.core.parts import ACTOR
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.imports import installed
from pql_hydra.runtime import capture
from pql_hydra.runtime.executors import Jobs
from pql_hydra.training.modes import MODES, keys_of, warm_up
from pql_hydra.training.trainer import Trainer

PEER = "sb3-contrib"
SMALL = [
    "num_envs=32",
    "algo.batch_size=64",
    "algo.warmup_steps=128",
    "eval.episodes=2",
    "topology.replay_capacity=4096",
    "algo.actor_hidden=[32,32]",
    "algo.critic_hidden=[32,32]",
]
FULL_UPDATES = [
    "topology.actor_steps_per_tick=1",
    "topology.value_updates_per_tick=8",
    "topology.policy_updates_per_tick=8",
]


def ticks(trainer: Trainer, with_actor: bool) -> Callable[[], float]:
    """A job of one tick, with or without the actor's work."""
    engine = engine_of(trainer)
    full_tick = engine.executor.tick

    def without_actor(work: Jobs, exchange: Jobs, in_turn: bool = False) -> None:
        # Left out by name, as a captured role is replayed whatever its job is.
        full_tick({role: job for role, job in work.items() if role != ACTOR}, exchange, in_turn)

    def run() -> float:
        vars(engine.executor)["tick"] = full_tick if with_actor else without_actor
        engine.tick()
        del vars(engine.executor)["tick"]
        return 1

    return run


def refreshes(trainer: Trainer) -> Callable[[], float]:
    """A job that refreshes SOAP's bases for both learners, one after the other as in a tick."""

    def run() -> float:
        for learner in engine_of(trainer).learners.values():
            learner.refresh_optimizers()
        return 1

    return run


def compare_modes(keys: list[str], device: str) -> None:
    seconds, size, dtype = (
        (4.0, 8192, torch.bfloat16) if device == "cuda" else (0.5, 256, torch.float32)
    )
    limit = rates({"limit": matrix_product(size, device, dtype)}, seconds)["limit"]
    updates, rest = {}, {}
    for mode in MODES:
        trainer = Trainer(config_of(*keys, *FULL_UPDATES, *keys_of(mode)))
        compiling = warm_up(trainer)
        found = rates({"all": ticks(trainer, True), "learners": ticks(trainer, False)}, seconds)
        refresh = 1 / rates({"refresh": refreshes(trainer)}, seconds / 4)["refresh"]
        per_tick = trainer.config.topology.value_updates_per_tick
        label = f"{mode} (a capture failed)" if capture.failures else mode
        updates[label] = per_tick * found["learners"]
        rest[label] = [
            f"{found['all'] * engine_of(trainer).steps_per_tick:,.0f}",
            f"{1000 * refresh:.1f} ms, {refresh * found['all'] * per_tick / REFRESH_EVERY:.0%}",
            f"{compiling:.0f} s",
        ]
        trainer.close()
    config = trainer.config
    batch, hidden = config.algo["batch_size"], config.algo["critic_hidden"]
    if installed("sb3_contrib"):
        from benchmarks.sb3_peers import sb3_updates

        env = build_env(
            backend_of(config.task, config.sim), config.num_envs, config.device, secondary=True
        )
        updates.update(rates({PEER: sb3_updates("tqc", env, batch, hidden, device)}, seconds))
        env.close()
    table = []
    for mode, rate in updates.items():
        ratio = f"{rate / updates[PEER]:.1f}x" if PEER in updates else ""
        share = rate * update_flops(batch, hidden) / limit
        table.append([mode, f"{rate:,.1f}", ratio, f"{share:.1%}", *rest.get(mode, [""] * 3)])
    print(f"{hardware()}, sim={config.sim.name}, matrix products at {limit / 1e12:.3g} TFLOP/s")
    header = ["Mode", "Full updates a second", f"Against {PEER}", "Of the limit"]
    header += ["Steps a second with the actor", "SOAP's refresh, and its share", "Compile"]
    print_table(header, table)


def learning_curve(keys: list[str], seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        budget = [f"max_seconds={seconds}", f"eval.every_seconds={seconds / 8}"]
        _, rows = train(Path(folder), *keys, *budget)
    curve = [
        [f"{row['seconds']:.0f}", f"{row['env_steps']:,}", f"{row['eval/return']:,.0f}"]
        for row in rows
        if "eval/return" in row
    ]
    print_table(["Seconds", "Steps", "Evaluation return"], curve)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=8.0)
    args = parser.parse_args()
    deadline, cuda = time.monotonic() + 60 * args.minutes, torch.cuda.is_available()
    keys = ["algo=tqc", "task=Ant", "preset=gpu", "logger=none", *([] if cuda else SMALL)]
    compare_modes(keys, "cuda" if cuda else "cpu")
    left = min(240.0 if cuda else 3.0, deadline - time.monotonic() - 75)  # 75 s to start and finish
    if left > 0:
        learning_curve(keys, left)
    else:
        print("No time is left for the learning curve. The compile cache is now warm: run again.")


if __name__ == "__main__":
    main()
