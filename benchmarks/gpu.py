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
from pql_hydra.core.imports import installed
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.runtime.streams import StreamExecutor
from pql_hydra.training.trainer import Trainer

PEER = "sb3-contrib"
# name: compile, capture, topology
MODES = {
    "eager": (False, False, "serial"),
    "compiled": (True, False, "serial"),
    "graphs in turn": (True, True, "serial"),
    "graphs on concurrent streams": (True, True, "pql"),
}
SMALL = [
    *("num_envs=32", "algo.batch_size=64", "algo.warmup_steps=128", "eval.episodes=2"),
    *("topology.replay_capacity=4096", "algo.actor_hidden=[32,32]", "algo.critic_hidden=[32,32]"),
]
FULL_UPDATES = ["topology.value_updates_per_tick=8", "topology.policy_updates_per_tick=8"]


def prepare(keys: list[str], mode: str) -> tuple[Trainer, float]:
    compile, capture, topology = MODES[mode]
    trainer = Trainer(config_of(*keys, *FULL_UPDATES, f"compile={compile}", f"topology={topology}"))
    engine = engine_of(trainer)
    if isinstance(engine.executor, StreamExecutor) and not capture:
        isaac = trainer.config.sim.name == "isaacgym"
        engine.executor = StreamExecutor(
            engine.devices(), engine.edges, {}, False, torch.cuda, isaac
        )
    while not engine.compiles_next_tick:
        engine.tick()
    start = time.perf_counter()
    engine.tick()
    engine.tick()  # which captures
    engine.executor.drain()
    return trainer, time.perf_counter() - start


def ticks(trainer: Trainer, with_actor: bool) -> Callable[[], float]:
    """A job of one tick, with or without the actor's work."""
    actor = engine_of(trainer).actor
    work = actor.work

    def run() -> float:
        vars(actor)["work"] = work if with_actor else lambda: None
        engine_of(trainer).tick()
        return 1

    return run


def compare_modes(keys: list[str], device: str) -> None:
    seconds, size, dtype = (
        (4.0, 8192, torch.bfloat16) if device == "cuda" else (0.5, 256, torch.float32)
    )
    limit = rates({"limit": matrix_product(size, device, dtype)}, seconds)["limit"]
    updates, rest = {}, {}
    for mode in MODES:
        trainer, compiling = prepare(keys, mode)
        found = rates({"all": ticks(trainer, True), "learners": ticks(trainer, False)}, seconds)
        updates[mode] = trainer.config.topology.value_updates_per_tick * found["learners"]
        rest[mode] = [
            f"{found['all'] * engine_of(trainer).steps_per_tick:,.0f}",
            f"{compiling:.0f} s",
        ]
        trainer.close()
    config = trainer.config
    batch, hidden = config.algo["batch_size"], config.algo["critic_hidden"]
    if installed("sb3_contrib"):
        from benchmarks.peers import sb3_updates

        env = build_env(
            backend_of(config.task, config.sim), config.num_envs, config.device, secondary=True
        )
        updates.update(rates({PEER: sb3_updates("tqc", env, batch, hidden, device)}, seconds))
        env.close()
    table = []
    for mode, rate in updates.items():
        ratio = f"{rate / updates[PEER]:.1f}x" if PEER in updates else ""
        share = rate * update_flops(batch, hidden) / limit
        table.append([mode, f"{rate:,.1f}", ratio, f"{share:.1%}", *rest.get(mode, ["", ""])])
    print(f"{hardware()}, sim={config.sim.name}, matrix products at {limit / 1e12:.3g} TFLOP/s")
    header = ["Mode", "Full updates a second", f"Against {PEER}", "Of the limit"]
    print_table([*header, "Steps a second with the actor", "Compile"], table)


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
