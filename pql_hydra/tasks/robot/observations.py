"""Observations of any robot, in SI units."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    from pql_hydra.tasks.robot.task import RobotTask


def joint_angles(task: RobotTask) -> Tensor:
    """From the default pose, and none for a wheel."""
    return task.robot.servos.deviations


def joint_speeds(task: RobotTask) -> Tensor:
    return task.joint_speeds


def action(task: RobotTask) -> Tensor:
    return task.action
