"""How much faster a robot steps with task.kwargs.simplify, on one core.

python -m benchmarks.robot_physics task.kwargs.model=g1_29dof.urdf
"""

from __future__ import annotations

import argparse
import time
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.common import config_of, hardware, print_table
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of

ROUNDS, STEPS = 31, 3


def build(keys: list[str], simplify: bool, num_envs: int) -> Any:
    cpu = ["device=cpu", "sim=mujoco", "sim.threads=1"]
    config = config_of("task=Velocity", *cpu, *keys, f"task.kwargs.simplify={simplify}")
    env = build_env(backend_of(config.task, config.sim), num_envs, "cpu")
    env.reset(0)
    return env


def cpu_seconds(env: Any, actions: torch.Tensor) -> tuple[float, float]:
    """In the physics, and in all. The rest is the task's rewards and resets, uncompiled."""
    step, in_physics = env.physics.step, []

    def timed(ctrl: torch.Tensor) -> None:
        start = time.process_time()
        step(ctrl)
        in_physics.append(time.process_time() - start)

    with mock.patch.object(env.physics, "step", timed):
        start = time.process_time()
        for action in actions:
            env.step(action)
        return sum(in_physics), time.process_time() - start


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
        rounds.append([cpu_seconds(env, actions) for env in envs])
    rates = STEPS * args.num_envs / np.array(rounds)  # [round, model, part]
    original, simplified = np.median(rates, 0)
    ratios = np.median(rates[:, 1] / rates[:, 0], 0)
    print(hardware())
    print_table(
        ["Steps a second of CPU time", "Original", "Simplified", "Ratio"],
        [
            [name, f"{original[i]:,.0f}", f"{simplified[i]:,.0f}", f"{ratios[i]:.2f}"]
            for i, name in enumerate(("Physics", "With the task"))
        ],
    )


if __name__ == "__main__":
    main()
