"""Training seconds until Ant's evaluation return reaches 3,000: us, sb3-contrib's TQC, and PPO.

    python -m benchmarks.learning
    python -m benchmarks.learning --only ppo --seeds 0 --set num_envs=512 minibatches=2

All use the same task code, cores and evaluation: 64 deterministic episodes after every 10 s of
training (later, every tenth of the time so far), with the clock stopped. Start-up is left out, and
compile time is shown apart.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import math
import statistics
import sys
import time
from typing import Any, Callable, Iterator

import torch

from benchmarks.common import config_of, hardware, print_table
from benchmarks.peers import Policy, rsl_ppo, sb3_tqc
from pql_hydra.config.schema import Config
from pql_hydra.managed.trainer import Trainer
from pql_hydra.runtime.allocator import keep_freed_memory
from pql_hydra.runtime.evaluation import evaluate
from pql_hydra.sims.factory import make_env

GOAL, EVERY = 3000, 10.0
# docs/performance.md says what else was tried.
PEERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "sb3": (
        sb3_tqc,
        {
            "num_envs": 1024, "threads": 2, "reward_scale": 0.1, "hidden": [128, 128], "n_steps": 3,
            "batch_size": 256, "gradient_steps": 4, "learning_rate": 1e-3, "tau": 0.1,
            "buffer_size": 250_000, "learning_starts": 16_384, "ent_coef": "auto_0.003",
        },
    ),
    "ppo": (
        rsl_ppo,
        {
            "num_envs": 1024, "threads": 2, "reward_scale": 0.01, "hidden": [64, 64],
            "horizon": 16, "minibatches": 4, "kl": 0.016, "init_std": 0.5,
        },
    ),
}  # fmt: skip


def ours(config: Config) -> Iterator[tuple[float, Callable[[], Policy]]]:
    """Trains a little with each `next`. Yields the seconds spent compiling, and the policy."""
    trainer = Trainer(config)

    def policy() -> Policy:
        with trainer.engine.paused():
            return trainer.agent

    yield 0.0, policy
    while True:
        compiling, start = trainer.engine.compiles_next_tick, time.perf_counter()
        trainer.engine.tick()
        yield compiling * (time.perf_counter() - start), policy


def peer(
    name: str, config: Config, changes: dict[str, Any]
) -> Iterator[tuple[float, Callable[[], Policy]]]:
    make, settings = PEERS[name][0], {**PEERS[name][1], **changes}
    torch.set_num_threads(settings.pop("threads"))
    env = make_env(config.task, config.sim, settings.pop("num_envs"), "cpu")
    with contextlib.redirect_stdout(io.StringIO()):
        advance, policy = make(env, config.seed, settings)
    while True:
        yield 0.0, lambda: policy
        advance()


def time_to_goal(
    name: str, seed: int, limit: float, changes: dict[str, Any]
) -> tuple[float, float, float]:
    """Training seconds (infinite if `limit` came first), the best return, and compile seconds."""
    config = config_of("algo=tqc", "task=Ant", "num_envs=4096", "device=cpu", f"seed={seed}")
    worlds = make_env(config.task, config.sim, 64, "cpu")
    training = peer(name, config, changes) if name in PEERS else ours(config)
    next(training)
    clock, compiling, best = 0.0, 0.0, -math.inf
    while clock < limit:
        until = min(limit, clock + max(EVERY, clock / 10))
        while clock < until:
            start = time.perf_counter()
            compiled, policy = next(training)
            clock, compiling = clock + time.perf_counter() - start - compiled, compiling + compiled
        result = evaluate(policy(), worlds, seed)["return_mean"]
        print(f"{name}, seed {seed}: {result:,.0f} at {clock:.0f} s", file=sys.stderr, flush=True)
        best = max(best, result)
        if result >= GOAL:
            return clock, best, compiling
    return math.inf, best, compiling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["ours", *PEERS], choices=["ours", *PEERS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--limit", type=float, default=500.0, help="training seconds for each run")
    parser.add_argument(
        "--set", nargs="*", default=[], metavar="KEY=JSON", help="a peer's settings"
    )
    args = parser.parse_args()
    changes = {key: json.loads(value) for key, value in (item.split("=") for item in args.set)}
    keep_freed_memory()  # for the peers too
    results: dict[str, list[tuple[float, float, float]]] = {name: [] for name in args.only}
    for name, runs in results.items():
        for seed in args.seeds:
            if 2 * sum(run[0] == math.inf for run in runs) <= len(args.seeds):  # else it is decided
                runs.append(time_to_goal(name, seed, args.limit, changes))
    medians = {name: statistics.median(run[0] for run in runs) for name, runs in results.items()}
    table = []
    for name, runs in results.items():
        each = [
            f"{s:.0f}" if s < math.inf else f"over {args.limit:.0f} (best {best:,.0f})"
            for s, best, _ in runs
        ]
        median, over = min(medians[name], args.limit), "over " * (medians[name] == math.inf)
        ratio = (
            f"{over}{median / medians['ours']:.1f}x"
            if medians.get("ours", math.inf) < math.inf
            else ""
        )
        table.append(
            [
                name,
                ", ".join(each),
                f"{over}{median:.0f}",
                ratio,
                f"{max(run[2] for run in runs):.0f} s",
            ]
        )
    print(hardware())
    print_table(["Trainer", "Seconds, by seed", "Median", "Against ours", "Compile"], table)


if __name__ == "__main__":
    main()
