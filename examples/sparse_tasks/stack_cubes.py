"""Records a script that stacks Franka's cubes, with a reward for a finished stack only.

python examples/sparse_tasks/stack_cubes.py stacking.npz
"""

from __future__ import annotations

import math
import sys

import torch
from torch import Tensor

from pql_hydra import make_env, record_episodes
from pql_hydra.tasks import rotations
from pql_hydra.tasks.manipulation.franka import LARGE, SMALL, TABLE

SPARSE = [f"task.kwargs.terms.{name}=null" for name in ("reaching", "lifted", "aligned")]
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


def main(path: str) -> None:
    env = make_env("FrankaCubeStack", 100, overrides=["device=cpu", *SPARSE])
    result = record_episodes(Stacker(env.num_envs), env, path)
    print(f"Wrote {path}. {result['final_success']:.0%} of its episodes end in a stack.")


if __name__ == "__main__":
    main(*sys.argv[1:])
