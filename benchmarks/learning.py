"""Evaluation return against training seconds: us beside rsl_rl's PPO and sb3-contrib's TQC.

    python -m benchmarks.learning
    python -m benchmarks.learning --task Humanoid --goals 3000 --limit 900 --whole
    python -m benchmarks.learning --task Velocity --goals 0.2 --task-keys task.kwargs.model=...
    python -m benchmarks.learning --only rsl_rl --seeds 0 --peer num_envs=512 minibatches=2

All use the same compiled task code, cores and evaluation: 64 deterministic episodes after every
4 s of training (later, every tenth of the time so far, and past the last goal every third), with
the clock stopped. Start-up is left out, and compile time is shown apart. Our runs have the task's
default budget, whatever --limit is. Velocity is scored by its tracking error, which counts only
when under 5% of episodes fall.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import math
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Tuple

import torch

from benchmarks.common import config_of, hardware
from benchmarks.curves import Curve, print_summary
from benchmarks.peers import Policy, rsl_ppo, sb3_tqc
from pql_hydra.config.schema import Config
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.runtime.allocator import keep_freed_memory
from pql_hydra.runtime.compiler import compiled_or_eager
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.trainer import Trainer

COMPILER = functools.partial(compiled_or_eager, device_type="cpu")
# docs/performance.md says what else was tried.
PEERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "sb3": (
        sb3_tqc,
        {
            "num_envs": 1024,
            "threads": 2,
            "reward_scale": 0.1,
            "hidden": [128, 128],
            "n_steps": 3,
            "batch_size": 256,
            "gradient_steps": 4,
            "learning_rate": 1e-3,
            "tau": 0.1,
            "buffer_size": 250_000,
            "learning_starts": 16_384,
            "ent_coef": "auto_0.003",
        },
    ),
    "rsl_rl": (
        rsl_ppo,
        {
            "num_envs": 512,
            "threads": 1,
            "reward_scale": 0.01,
            "hidden": [64, 64],
            "horizon": 16,
            "minibatches": 2,
            "kl": 0.03,
            "init_std": 0.5,
            "bfloat16": False,
            "compile": None,
            "gamma": 0.99,
            "entropy": 0.0,
        },
    ),
}
FOR_TASK: dict[tuple[str, str], dict[str, Any]] = {
    ("rsl_rl", "Humanoid"): {"num_envs": 256, "horizon": 32, "minibatches": 4},
    ("rsl_rl", "Velocity"): {
        "hidden": [128, 128],
        "horizon": 24,
        "minibatches": 4,
        "kl": 0.02,
        "gamma": 0.97,
        "reward_scale": 0.02,
    },
}
# Trains a little, given the seconds so far, and says how many of its own went on compiling.
Advance = Callable[[float], float]
Training = Iterator[Tuple[Advance, Callable[[], Policy], float]]


@contextlib.contextmanager
def ours(config: Config) -> Training:
    """Yields what trains, what gives the policy, and the seconds spent compiling so far."""
    with contextlib.closing(Trainer(config)) as trainer:
        engine = trainer.engine

        def advance(clock: float) -> float:
            start = time.perf_counter()
            engine.prepare()
            compiling = time.perf_counter() - start
            engine.tick(config.budget_used(engine.counters.env_steps, clock))
            return compiling

        def policy() -> Policy:
            with engine.paused():
                return trainer.agent

        yield advance, policy, 0.0


@contextlib.contextmanager
def peer(name: str, config: Config, changes: dict[str, Any]) -> Training:
    make, settings = PEERS[name]
    settings = {**settings, **FOR_TASK.get((name, config.task.name), {}), **changes}
    torch.set_num_threads(1)
    env: Any = build_env(backend_of(config.task, config.sim), settings.pop("num_envs"), "cpu")
    start = time.perf_counter()
    env.compile(COMPILER)
    torch.set_num_threads(settings.pop("threads"))
    with torch.inference_mode(name == "rsl_rl"):  # as the peer will step it
        for _ in range(2):
            env.step(torch.zeros(env.num_envs, env.spec.action_dim))
    with contextlib.redirect_stdout(io.StringIO()):
        train, policy = make(env, config.seed, settings)

    def advance(_clock: float) -> float:
        train()
        return 0.0

    yield advance, lambda: policy, time.perf_counter() - start


def measure(name: str, seed: int, args: argparse.Namespace) -> Curve:
    keys = [f"task={args.task}", "device=cpu", f"seed={seed}", *args.task_keys]
    if name in PEERS:
        config = config_of(*keys)
        changes = {key: json.loads(value) for key, value in (x.split("=") for x in args.peer)}
        training = peer(name, config, changes)
    else:
        config = config_of(f"algo={name}", *keys, *args.keys)
        training = ours(config)
    eval_env: Any = build_env(backend_of(config.task, config.sim), 64, "cpu", secondary=True)
    eval_env.compile(COMPILER)
    clock = 0.0
    with training as (advance, policy, compiling):
        curve = Curve(name, args.task, seed, compiling)
        while clock < args.limit:
            arrived = curve.time_to(max(args.goals)) < math.inf
            if arrived and not args.whole:
                break
            until = min(args.limit, clock + max(args.every, clock / (3 if arrived else 10)))
            while clock < until:
                start = time.perf_counter()
                compiling = advance(clock)
                clock += time.perf_counter() - start - compiling
                curve.compile_seconds += compiling
            result = evaluate(policy(), eval_env, seed)
            score = result["mean_tracking_error" if curve.is_error else "return_mean"]
            falls = result["terminated_share"]
            curve.points.append((round(clock, 1), round(score, 3), round(falls, 3)))
            text = f"{name}, seed {seed}: {score:,.4g} at {clock:.0f} s, {falls:.0%} falls"
            print(text, file=sys.stderr)
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    trainers = ["tqc", "sac", "td3", "ddpg", "ppo", *PEERS]
    parser.add_argument("--only", nargs="+", default=["tqc", "rsl_rl"], choices=trainers)
    parser.add_argument("--task", default="Ant")
    parser.add_argument("--task-keys", nargs="*", default=[], metavar="KEY=VALUE", help="for all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--goals", nargs="+", type=float, default=[3000, 7000])
    parser.add_argument("--limit", type=float, default=600.0, help="training seconds for each run")
    parser.add_argument("--every", type=float, default=4.0, help="seconds to the first evaluation")
    parser.add_argument("--whole", action="store_true", help="go on after the last goal")
    parser.add_argument("--keys", nargs="*", default=[], metavar="KEY=VALUE", help="our config")
    parser.add_argument("--peer", nargs="*", default=[], metavar="KEY=JSON", help="its settings")
    parser.add_argument("--out", type=Path, help="a file to add the curves to, as JSON lines")
    args = parser.parse_args()
    keep_freed_memory()  # for the peers too
    curves = []
    for seed in args.seeds:  # in turns, so that a machine whose speed drifts treats all alike
        for name in args.only:
            curves.append(measure(name, seed, args))
            if args.out:
                curves[-1].append_to(args.out)
    print(hardware())
    print_summary(curves, args.goals)


if __name__ == "__main__":
    main()
