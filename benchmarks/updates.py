"""Full updates (one value, one policy) a second, against stable-baselines3 and sb3-contrib.

    python -m benchmarks.updates

Ant's sizes, two layers of 256, Adam, float32, no LayerNorm, and 2 x 25 quantiles. Sampling is
included. Each side gets its best use of the cores.
"""

from __future__ import annotations

import argparse
import time
from typing import Callable

import torch

from benchmarks.common import (
    config_of,
    engine_of,
    hardware,
    matrix_product,
    print_table,
    rates,
    with_threads,
)
from pql_hydra.runtime.executors import ThreadExecutor
from pql_hydra.runtime.hardware import core_count
from pql_hydra.training.trainer import Trainer

HIDDEN, PER_TICK = [256, 256], 4
CASES = ["tqc:256", "tqc:1024", "tqc:4096", "sac:256", "td3:256"]


def update_flops(
    batch: int, hidden: list[int], obs: int = 60, actions: int = 8, atoms: int = 25
) -> float:
    """The matrix products that a full TQC update with two critics cannot do without."""

    def products(*sizes: int) -> tuple[int, int]:
        layers = [a * b for a, b in zip(sizes, sizes[1:])]
        return sum(layers), sum(layers[1:])  # and those that pass a gradient back to a layer

    policy, policy_back = products(obs, *hidden, 2 * actions)
    critic, critic_back = products(obs + actions, *hidden, atoms)
    value_step = policy + 2 * (3 * critic + critic_back)
    policy_step = 2 * policy + policy_back + 2 * (critic + critic_back + actions * hidden[0])
    return 2.0 * batch * (value_step + policy_step)


def ours(algo: str, batch: int, threads: int) -> tuple[Trainer, Callable[[], float], float]:
    """With one thread each the two learners run at once; with more, in turn."""
    keys = [
        f"algo={algo}",
        "task=Ant",
        "device=cpu",
        "num_envs=512",
        f"threads={threads}",
        f"algo.actor_hidden={HIDDEN}",
        f"algo.critic_hidden={HIDDEN}",
        "algo.layer_norm=false",
        "algo.optimizer=adam",
        "algo.activation=relu",
        "mixed_precision=false",
        f"algo.batch_size={batch}",
        "algo.warmup_steps=20000",
        "topology.replay_capacity=100000",
        *(f"topology.{half}_updates_per_tick={PER_TICK}" for half in ("value", "policy")),
        "topology.actor_steps_per_tick=1",
    ]
    if algo == "tqc":
        keys += ["algo.num_quantiles=25", "algo.top_quantiles_to_drop_per_net=2"]
    trainer = Trainer(config_of(*keys))
    engine = engine_of(trainer)
    while not engine.needs_preparing:
        engine.tick()
    start = time.perf_counter()
    engine.prepare()
    engine.tick()
    executor = ThreadExecutor()

    def run() -> float:
        executor.tick(
            {role: x.work for role, x in engine.learners.items()}, {}, in_turn=threads > 1
        )
        return PER_TICK

    return trainer, with_threads(threads, run), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="ALGO:BATCH")
    parser.add_argument("--seconds", type=float, default=4.0, help="for each measurement")
    args = parser.parse_args()
    from benchmarks.sb3_peers import sb3_updates  # not at the top: the GPU benchmark can do without

    cores, table = core_count(), []
    for case in args.cases:
        algo, batch = case.split(":")[0], int(case.split(":")[1])
        jobs, compiling = {}, {}
        for threads in sorted({1, cores}):
            trainer, jobs[f"ours {threads}"], compiling[f"ours {threads}"] = ours(
                algo, batch, threads
            )
        peer = sb3_updates(algo, trainer.env, batch, HIDDEN, "cpu")
        jobs.update({f"peer {threads}": with_threads(threads, peer) for threads in {1, cores}})
        jobs["limit"] = with_threads(cores, matrix_product(1024, "cpu"))
        found = rates(jobs, args.seconds)
        best, theirs = (
            max((n for n in found if n.startswith(side)), key=found.__getitem__)
            for side in ("ours", "peer")
        )
        share = found[best] * update_flops(batch, HIDDEN) / found["limit"]
        speeds = f"{found[best]:.1f}", f"{found[theirs]:.1f}", f"{found[best] / found[theirs]:.2f}x"
        limit = f"{share:.0%} of {found['limit'] / 1e9:.0f} GFLOP/s" if algo == "tqc" else ""
        used = f"{best.split()[1]}, {theirs.split()[1]}"
        table.append([algo, batch, *speeds, limit, used, f"{compiling[best]:.0f} s"])
    print(hardware())
    header = ["Algorithm", "Batch", "Ours", "Peer", "Ratio", "Of the matrix-product limit"]
    print_table([*header, "Threads (ours, peer)", "Compile"], table)


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
