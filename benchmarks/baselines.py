"""The returns of an idle and a random policy, and of a script that stacks Franka's cubes.

python -m benchmarks.baselines
"""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from benchmarks.common import print_table
from pql_hydra import make_env
from pql_hydra.tasks import rotations
from pql_hydra.tasks.manipulation.franka import LARGE, SMALL, TABLE
from pql_hydra.training.evaluation import evaluate

ABOVE, DOWN, GRASP, LIFT, CARRY, PLACE, RELEASE, AWAY = range(8)
HOVER = TABLE + 0.16


class Stacker:
    """Sees only the task's observations, and goes through one phase after another."""

    def __init__(self, num_envs: int) -> None:
        self.phase, self.waited = (torch.zeros(num_envs, dtype=torch.int64) for _ in range(2))

    def __call__(self, obs: Tensor) -> Tensor:
        quaternion, small, between, hand, facing = obs[:, :17].split([4, 3, 3, 3, 4], 1)
        large, held = small + between, hand - small

        def over(position: Tensor, height: float) -> Tensor:
            return torch.cat([position[:, :2], torch.full_like(position[:, :1], height)], 1)

        on_top = over(large, TABLE + LARGE + SMALL / 2 + 0.004) + held
        goals = [over(small, TABLE + 0.1), small, small, over(hand, HOVER)]
        goals += [over(large + held, HOVER), on_top, hand, over(hand, HOVER)]
        error = torch.stack(goals)[self.phase, torch.arange(len(obs))] - hand
        yaw = 2 * torch.atan2(quaternion[:, 2], quaternion[:, 3])
        yaw = (yaw + math.pi / 4) % (math.pi / 2) - math.pi / 4
        wanted = rotations.product(rotations.about(2, yaw), torch.tensor([0.0, 1, 0, 0]))
        twist = rotations.product(wanted, rotations.inverse(facing.roll(1, 1)))
        twist = 2 * twist[:, 1:] * twist[:, :1].sign()

        self.waited += 1
        near = error.norm(dim=1) < torch.where(self.phase == LIFT, 0.04, 0.01)
        pausing = (self.phase == GRASP) | (self.phase == RELEASE)
        done = torch.where(pausing, self.waited > 12, near & (twist.norm(dim=1) < 0.1))
        self.phase = (self.phase + done).clamp(max=AWAY)
        self.waited *= ~done
        closed = (self.phase >= GRASP) & (self.phase <= PLACE)
        return torch.cat([20 * error, 3 * twist, 1 - 2.0 * closed[:, None]], 1).clamp(-1, 1)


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
