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

from benchmarks.common import config_of, hardware, matrix_product, print_table, rates, train
from benchmarks.updates import update_flops
from pql_hydra.core.imports import installed
from pql_hydra.managed.trainer import Trainer
from pql_hydra.runtime.streams import StreamExecutor

# name: compile, capture, topology
MODES = {
    "eager": (False, False, "serial"),
    "compiled": (True, False, "serial"),
    "graphs in turn": (True, True, "serial"),
    "graphs on concurrent streams": (True, True, "pql"),
}
SMALL = [
    "num_envs=32",
    "algo.batch_size=64",
    "algo.warmup_steps=128",
    "topology.replay_capacity=4096",
    "eval.episodes=2",
]
SMALL += ["algo.actor_hidden=[32,32]", "algo.critic_hidden=[32,32]"]
FULL_UPDATES = ["topology.value_updates_per_tick=8", "topology.policy_updates_per_tick=8"]


def prepare(keys: list[str], mode: str) -> tuple[Trainer, float]:
    compile, capture, topology = MODES[mode]
    trainer = Trainer(config_of(*keys, *FULL_UPDATES, f"compile={compile}", f"topology={topology}"))
    engine = trainer.engine
    if isinstance(engine.executor, StreamExecutor) and not capture:
        engine.executor = StreamExecutor(engine.devices(), graphs={}, concurrent=False)
    while not engine.compiles_next_tick:
        engine.tick()
    start = time.perf_counter()
    engine.tick()
    engine.tick()  # which captures
    engine.executor.drain()
    return trainer, time.perf_counter() - start


def ticks(trainer: Trainer, with_actor: bool) -> Callable[[], float]:
    """A job of one tick, with or without the actor's work."""
    actor = trainer.engine.actor
    work = actor.work

    def run() -> float:
        vars(actor)["work"] = work if with_actor else lambda: None
        trainer.engine.tick()
        return 1

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=8.0)
    args = parser.parse_args()
    deadline, cuda = time.monotonic() + 60 * args.minutes, torch.cuda.is_available()
    keys = ["algo=tqc", "task=Ant", "preset=gpu", "logger=none", *([] if cuda else SMALL)]
    seconds, device = (4.0, "cuda") if cuda else (0.5, "cpu")
    product = matrix_product(
        8192 if cuda else 256, device, torch.bfloat16 if cuda else torch.float32
    )
    limit, table = rates({"limit": product}, seconds)["limit"], []
    for mode in MODES:
        trainer, compiling = prepare(keys, mode)
        batch, hidden = trainer.config.algo["batch_size"], trainer.config.algo["critic_hidden"]
        found = rates({"all": ticks(trainer, True), "learners": ticks(trainer, False)}, seconds)
        updates = 8 * found["learners"]
        table.append(
            [
                mode,
                updates,
                f"{found['all'] * trainer.engine.steps_per_tick:,.0f}",
                f"{compiling:.0f} s",
            ]
        )
    peer = None
    if installed("sb3_contrib"):
        from benchmarks.peers import sb3_updates

        peer = rates({"peer": sb3_updates("tqc", trainer.env, batch, hidden, device)}, seconds)[
            "peer"
        ]
        table.append(["sb3-contrib", peer, "", ""])
    print(
        f"{hardware()}, sim={trainer.config.sim.name}, matrix products at {limit / 1e12:.3g} TFLOP/s"
    )
    print_table(
        ["Mode", "Full updates a second", "Against sb3-contrib", "Of the limit", "Steps a second with the actor", "Compile"],
        [
            [mode, f"{rate:,.1f}", f"{rate / peer:.1f}x" if peer else "", f"{rate * update_flops(batch, hidden) / limit:.1%}", *rest]
            for mode, rate, *rest in table
        ],
    )  # fmt: skip
    trainer.close()
    left = min(240.0 if cuda else 3.0, deadline - time.monotonic() - 75)  # 75 s to start and finish
    if left <= 0:
        return print(
            "No time is left for the learning curve. The compile cache is now warm: run again."
        )
    with tempfile.TemporaryDirectory() as folder:
        _, rows = train(
            Path(folder), *keys, f"max_seconds={left}", f"eval.every_seconds={left / 8}"
        )
    curve = [
        [f"{r['seconds']:.0f}", f"{r['env_steps']:,}", f"{r['eval/return']:,.0f}"]
        for r in rows
        if "eval/return" in r
    ]
    return print_table(["Seconds", "Steps", "Evaluation return"], curve)


if __name__ == "__main__":
    main()
