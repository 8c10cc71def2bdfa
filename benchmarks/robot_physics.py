"""How much faster a robot steps with task.kwargs.simplify, on one core.

python -m benchmarks.robot_physics task.kwargs.model=g1_29dof.urdf
"""

from __future__ import annotations

import argparse
import statistics
import time
from typing import Any

import torch

from benchmarks.common import config_of, hardware, print_table
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of

ROUNDS, STEPS = 9, 20


def build(keys: list[str], simplify: bool, num_envs: int) -> Any:
    cpu = ["device=cpu", "sim=mujoco", "sim.threads=1"]
    config = config_of("task=Velocity", *cpu, *keys, f"task.kwargs.simplify={simplify}")
    env = build_env(backend_of(config.task, config.sim), num_envs, "cpu")
    env.reset(0)
    return env


def steps_a_second(env: Any, actions: torch.Tensor) -> float:
    """By CPU time, with the task's rewards and resets, uncompiled."""
    start = time.process_time()
    for action in actions:
        env.step(action)
    return len(actions) * env.num_envs / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("keys", nargs="+")
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--action", type=float, default=0.5, help="the largest random action")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    envs = [build(args.keys, simplify, args.num_envs) for simplify in (False, True)]
    rounds = []
    for _ in range(ROUNDS):  # in turns, so that a machine whose speed drifts treats them alike
        actions = args.action * (2 * torch.rand(STEPS, args.num_envs, envs[0].spec.action_dim) - 1)
        original, simplified = (steps_a_second(env, actions) for env in envs)
        rounds.append((original, simplified, simplified / original))
    original, simplified, ratio = map(statistics.median, zip(*rounds))
    print(hardware())
    print_table(
        ["Original, steps a second", "Simplified", "Ratio"],
        [[f"{original:,.0f}", f"{simplified:,.0f}", f"{ratio:.2f}"]],
    )


if __name__ == "__main__":
    main()
