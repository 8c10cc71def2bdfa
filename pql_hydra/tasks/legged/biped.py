"""Rewards that lead a robot on two legs to its first step, and then keep its gait tidy."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.rewards import Factor, Heights
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.state import TermState

CLEARANCE, WIDEST_GAP = 0.1, 0.3  # times the standing height
#: What a squared radian costs about a leg's axes of roll, pitch and yaw, and above the hips.
LEG_WEIGHTS, UPPER_BODY_WEIGHT = (1.5, 0.01, 5.0), 10.0


class LegLift(TermState):
    """How far each leg is from where the gait wants it, along the change of pose that lifts its
    foot by `clearance`. A foot's height and contact do not change until it has left the ground,
    so they cannot show the way to a first step. This does."""

    def __init__(self, task: CommandedTask, settings: Mapping[str, Any]) -> None:
        from pql_hydra.robot_models.legs import lifts

        height = settings["clearance"] * task.height
        changes = lifts(task.physics.model, task.robot.servos.joints, height)
        lengths = np.square(changes).sum(1, keepdims=True).clip(min=1e-6)
        self._share_per_radian = task.tensor(changes / lengths)  # [feet, joints]

    def __call__(self, task: CommandedTask, clearance: Heights = CLEARANCE) -> Tensor:
        bends = task.joint_angles - task.default_pose
        lifted = (bends[:, None] * self._share_per_radian).sum(2)
        return (lifted - task.swing).abs().clamp(max=2).mean(1)


class JointPosture(TermState):
    """The squared distance from the default pose, with a weight for each joint: legs swing freely
    forwards and back, and all else is held. It counts `standing` times while no steps are
    needed."""

    def __init__(self, task: CommandedTask, settings: Mapping[str, Any]) -> None:
        from pql_hydra.robot_models.legs import joint_axes, leg_joints

        model, joints = task.physics.model, task.robot.servos.joints
        of_legs = np.square(joint_axes(model, joints)) @ LEG_WEIGHTS
        in_a_leg = leg_joints(model, joints).any(0)
        self._weights = task.tensor(np.where(in_a_leg, of_legs, UPPER_BODY_WEIGHT))

    def __call__(self, task: CommandedTask, standing: Factor = 4.0) -> Tensor:
        distance = (self._weights * task.robot.servos.deviations.square()).sum(1)
        return torch.where(task.stepping, distance, standing * distance)


def feet_close(task: LeggedTask, least: Factor = 0.7) -> Tensor:
    """How much nearer the left and right feet are, across the base, than `least` times their gap
    when standing. It is a share of that gap, so feet that cross cost more than `least`. Wide hips
    do not widen it, as the base sways from foot to foot."""
    feet = task.robot.feet
    to_base = rotations.inverse(task.orientation)[:, None]
    gap = (rotations.rotated(to_base, feet.positions)[..., 1] * feet.sides).sum(1)
    return (least - gap / min(feet.standing_gap, WIDEST_GAP * task.height)).clamp(min=0)


def foot_tilt(task: LeggedTask) -> Tensor:
    """The squared sine of each sole's angle to the level."""
    return task.robot.feet.normals[..., :2].square().sum(2).mean(1)
