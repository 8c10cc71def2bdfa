"""Reaching as a list of terms, on an arm whose masses, friction, gains and delay vary.

    PYTHONPATH=examples/own_robot python -m pql_hydra.train \
        --config-dir examples/own_robot/cfg task=ServoReach
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pql_hydra import Event, Metric, Observation, Reward, RobotTask


def to_goal(task: ServoReach) -> Tensor:
    return task.physics.mocap_pos[:, 0, :2] - task.bodies.position[:, task.pen, :2]


def distance(task: ServoReach) -> Tensor:
    return to_goal(task).norm(dim=1)


def success(task: ServoReach, tolerance: float = 0.05) -> Tensor:
    return distance(task) < tolerance


def action_rate(task: ServoReach) -> Tensor:
    return (task.action - task.last_action).square().sum(1)


def move_goal(task: ServoReach, mask: Tensor) -> None:
    goal = task.physics.mocap_pos[:, 0, :2]
    drawn = torch.stack([task.uniform(0.25, 0.45), task.uniform(-0.25, 0.25)], 1)
    goal.copy_(torch.where(mask[:, None], drawn, goal))


class ServoReach(RobotTask):
    mjcf = Path(__file__).with_name("servo_arm.xml")
    substeps = 2
    max_episode_steps = 100
    terms = {
        **RobotTask.terms,  # the joints' observations, and the events that vary the arm
        "to_goal": Observation(to_goal),
        "distance": Reward(distance, -1.0),
        "action_rate": Reward(action_rate, -0.05),
        "success": Metric(success),
        "goal": Event(move_goal, at="reset", always=True),
    }

    def __init__(self, physics: Any, **kwargs: Any) -> None:
        super().__init__(physics, **kwargs)
        self.bodies = self.robot.watch_bodies()
        self.pen = physics.model.body("pen").id
