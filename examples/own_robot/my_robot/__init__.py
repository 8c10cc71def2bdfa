"""A task in a package of its own: an arm that reaches for a goal.

    PYTHONPATH=examples/own_robot python -m pql_hydra.train \
        --config-dir examples/own_robot/cfg task=Reach
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pql_hydra import MujocoTask, Outcome


class Reach(MujocoTask):
    mjcf = Path(__file__).with_name("arm.xml")
    substeps = 2
    max_episode_steps = 100

    def __init__(self, physics: Any, tolerance: float = 0.05) -> None:
        super().__init__(physics)
        self.tolerance = tolerance  # from task.kwargs

    def reset(self, mask: Tensor) -> None:
        angles = [self.uniform(-0.5, 0.5), self.uniform(0.5, 2.0)]
        goal = [self.uniform(0.15, 0.4), self.uniform(-0.3, 0.3)]
        qpos = torch.stack(angles + goal, 1)
        self.physics.reset(mask, qpos, torch.zeros_like(qpos))

    def step(self, action: Tensor) -> Outcome:
        self.physics.step(action)
        distance = self.to_goal().norm(dim=1)
        effort = 0.01 * action.square().sum(1)
        logged = {"distance": distance, "effort": effort, "success": distance < self.tolerance}
        never = torch.zeros_like(distance, dtype=torch.bool)
        return Outcome(reward=-distance - effort, terminated=never, info=logged)

    def observe(self) -> Tensor:
        angles, speeds = self.physics.qpos[:, :2], self.physics.qvel[:, :2]
        return torch.cat([angles.cos(), angles.sin(), speeds, self.to_goal()], 1)

    def privileged(self) -> Tensor:
        """The real arm has no such sensor, so only the critics see it."""
        return self.sensor("hand_velocity")[:, :2]

    def to_goal(self) -> Tensor:
        return self.physics.qpos[:, 2:] - self.sensor("hand")[:, :2]
