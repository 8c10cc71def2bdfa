"""The returns of an idle and a random policy, and of a script that stacks Franka's cubes.

python -m benchmarks.baselines
"""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from benchmarks.common import print_table
from examples.sparse_tasks.stack_cubes import Stacker
from pql_hydra import make_env
from pql_hydra.training.evaluation import evaluate


def policies(env: Any) -> dict[str, Callable[[Tensor], Tensor]]:
    generator, shape = torch.Generator().manual_seed(0), (env.num_envs, env.spec.action_dim)
    return {
        "Idle": lambda _obs: torch.zeros(shape),
        "Random": lambda _obs: 2 * torch.rand(shape, generator=generator) - 1,
    }


def main() -> None:
    table = []
    for task in ("Anymal", "ShadowHand", "AllegroHand", "FrankaCubeStack"):
        env = make_env(task, 128, overrides=["device=cpu", "sim=mujoco"])
        script: Any = {"Script": Stacker(env.num_envs)} if task == "FrankaCubeStack" else {}
        for name, policy in {**policies(env), **script}.items():
            found = evaluate(policy, env, 0)
            error = found["return_std"] / math.sqrt(env.num_envs)
            cells = f"{found['return_mean']:.1f} ± {error:.1f}", f"{found['terminated_share']:.0%}"
            table.append([task, name, *cells])
    print_table(["Task", "Policy", "Return", "Terminated: fell, dropped or stacked"], table)


if __name__ == "__main__":
    main()
