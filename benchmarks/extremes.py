"""Every MuJoCo task under random, held and alternating extreme actions.

python -m benchmarks.extremes
python -m benchmarks.extremes --only Velocity --keys task.kwargs.model=go1.xml task.kwargs.feet=foot
"""

from __future__ import annotations

import argparse
import math
from dataclasses import astuple, dataclass
from typing import Any

import torch

from benchmarks.common import HEXAPOD, config_of, print_table
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.tasks.locomotion import Locomotion

TASKS = ("Ant", "Humanoid", "Anymal", "Velocity", "ShadowHand", "AllegroHand", "FrankaCubeStack")
HOLDS = (1, 2, 3, 4, 6, 8, 12, 20, 50)  # steps for which an environment keeps its action
# No motor throws a torso this fast (m/s) or turns a joint this fast (rad/s).
MAX_SPEED, MAX_JOINT_SPEED = 20.0, 150.0


@dataclass
class Stress:
    steps: int = 0
    exploded: int = 0
    impossible_rewards: int = 0
    top_speed: float = 0.0
    lowest_reward: float = 0.0
    highest_reward: float = 0.0


def reward_range(task: Any) -> tuple[float, float]:
    """What the formula can give with the joints in their ranges, and speeds within the limits."""
    if not isinstance(task, Locomotion):
        return -math.inf, math.inf
    ends = torch.ones(1, len(task.effort))
    energy = 0.05 * task.joint_speed_scale * MAX_JOINT_SPEED * task.effort.sum()
    costs = float(task.action_cost * ends.sum() + energy + task.limit_cost(ends))
    return task.alive_reward - MAX_SPEED - 0.5 / 0.8 - costs, task.alive_reward + MAX_SPEED + 0.6


def stress(env: Any, steps: int) -> Stress:
    """A third of the environments draw uniform actions, a third draw ±1, and a third flip signs."""
    generator, env_id = torch.Generator().manual_seed(0), torch.arange(env.num_envs)[:, None]
    hold, kind = torch.tensor(HOLDS)[env_id // 3 % len(HOLDS)], env_id % 3
    (low, high), found = reward_range(env.task), Stress()
    action = torch.randn(env.num_envs, env.spec.action_dim, generator=generator).sign()
    model = env.physics.model
    free = [int(model.jnt_dofadr[j]) for j in range(model.njnt) if model.jnt_type[j] == 0]
    env.reset(0)
    for index in range(steps):
        uniform = 2 * torch.rand(action.shape, generator=generator) - 1
        new = torch.where(kind == 0, uniform, torch.where(kind == 1, uniform.sign(), -action))
        action = torch.where(index % hold == 0, new, action)
        step = env.step(action)
        found.steps += env.num_envs
        found.exploded += int(step.bad.sum())
        found.impossible_rewards += int(((step.reward < low) | (step.reward > high)).sum())
        speeds = [float(env.physics.qvel[:, i : i + 3].norm(dim=1).max()) for i in free]
        found.top_speed = max(found.top_speed, *speeds)
        found.lowest_reward = min(found.lowest_reward, float(step.reward.min()))
        found.highest_reward = max(found.highest_reward, float(step.reward.max()))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=1080)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--keys", nargs="*", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    table = []
    for task in args.only:
        robot = HEXAPOD if task == "Velocity" else []
        config = config_of(f"task={task}", "device=cpu", *robot, *args.keys)
        found = stress(
            build_env(backend_of(config.task, config.sim), args.worlds, "cpu"), args.steps
        )
        table.append([task, *(f"{round(value, 1):,}" for value in astuple(found))])
        if task not in ("Ant", "Humanoid"):
            table[-1][3] = "not checked"
    header = ["Task", "Steps", "Exploded", "Impossible rewards", "Top speed, m/s"]
    print_table([*header, "Lowest reward", "Highest"], table)


if __name__ == "__main__":
    main()
