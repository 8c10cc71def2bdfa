"""Evaluation return against training seconds: us beside rsl_rl and sb3-contrib.

    python -m benchmarks.learning
    python -m benchmarks.learning --task Humanoid --goals 3000 --limit 900 --whole
    python -m benchmarks.learning --task Velocity --goals 0.2 --task-keys task.kwargs.model=...
    python -m benchmarks.learning --only rsl_rl --seeds 0 --peer num_envs=512 minibatches=2

All use the same compiled task code, cores and evaluation: 64 deterministic episodes after every
4 s of training (later, every tenth of the time so far, and past the last goal every third), with
the clock stopped. A time is read off the line between two evaluations. Start-up and compiling are
left out, but --from-command adds them, as benchmarks.starting measures them once for each trainer.
It does not add evaluating, or compiling that.
Our runs have the task's default budget, whatever --limit is. Where `algo.symmetry` is on, rsl_rl
gets the same mirror. Velocity is scored by its tracking error, which counts only within the limits
of a good gait, in benchmarks/curves.py. Track is scored by the share that reach the clip's end,
which counts only with a `pose_error` under 0.08 m.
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
from benchmarks.curves import Curve, described, print_summary
from benchmarks.peers import PEERS, set_up
from benchmarks.rsl_peers import Policy
from benchmarks.starting import our_starts, peer_start
from pql_hydra.config.schema import Config
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.wrappers import innermost
from pql_hydra.runtime.allocator import keep_freed_memory
from pql_hydra.runtime.compiler import compiled_or_eager
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.trainer import Trainer

COMPILER = functools.partial(compiled_or_eager, device_type="cpu")
SCORES = {"Velocity": "mean_tracking_error", "Track": "final_success"}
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
    torch.set_num_threads(1)
    make, env, settings = set_up(name, config, changes)
    start = time.perf_counter()
    env.compile(COMPILER)
    torch.set_num_threads(settings.pop("threads"))
    with torch.inference_mode(name.startswith("rsl_rl")):  # as the peer will step it
        env.reset(config.seed)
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
    task = getattr(innermost(eval_env), "task", eval_env)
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
            score = result[SCORES.get(args.task, "return_mean")]
            falls = result["terminated_share"]
            figures = {"score": score, "falls": falls}
            if curve.is_error and task.is_biped:
                figures["turning"] = result["mean_turning_error"]
                figures["rocking"] = result["mean_rocking_speed"]
                figures["limp"] = abs(result["mean_limp"])
            if args.task == "Track":
                figures["pose_error"] = result["mean_pose_error"]
            curve.points.append({"seconds": clock, **figures})
            text = f"{name}, seed {seed}: {described(curve.points[-1])}"
            print(text, file=sys.stderr)
    return curve


def starts_of(name: str, args: argparse.Namespace) -> dict[str, float]:
    keys = [f"task={args.task}", "device=cpu", *args.task_keys]
    if name in PEERS:
        cold = warm = peer_start(name, keys)
    else:
        cold, warm = our_starts([f"algo={name}", *keys, *args.keys])
    return {"cold": cold.seconds, "warm": warm.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    trainers = ["tqc", "sac", "td3", "ddpg", "ppo", *PEERS]
    parser.add_argument(
        "--only", nargs="+", default=["tqc", "rsl_rl", "rsl_rl_sac"], choices=trainers
    )
    parser.add_argument("--task", default="Ant")
    parser.add_argument("--task-keys", nargs="*", default=[], metavar="KEY=VALUE", help="for all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--goals", nargs="+", type=float, default=[3000, 7000])
    parser.add_argument("--limit", type=float, default=600.0, help="training seconds for each run")
    parser.add_argument("--every", type=float, default=4.0, help="seconds to the first evaluation")
    parser.add_argument("--whole", action="store_true", help="go on after the last goal")
    parser.add_argument("--from-command", action="store_true", help="add the time to start")
    parser.add_argument("--keys", nargs="*", default=[], metavar="KEY=VALUE", help="our config")
    parser.add_argument("--peer", nargs="*", default=[], metavar="KEY=JSON", help="its settings")
    parser.add_argument("--out", type=Path, help="a file to add the curves to, as JSON lines")
    args = parser.parse_args()
    keep_freed_memory()  # for the peers too
    starts = {name: starts_of(name, args) for name in args.only if args.from_command}
    curves = []
    for seed in args.seeds:  # in turns, so that a machine whose speed drifts treats all alike
        for name in args.only:
            curves.append(measure(name, seed, args))
            curves[-1].starts = starts.get(name, {})
            if args.out:
                curves[-1].append_to(args.out)
    print(hardware())
    print_summary(curves, args.goals)


if __name__ == "__main__":
    main()
