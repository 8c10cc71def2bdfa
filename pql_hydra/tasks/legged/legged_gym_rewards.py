"""legged_gym's usual rewards, and those of Unitree's G1, under their names and in SI units. Each is
off until it is given a weight. Sums run over the driven joints, or over the feet."""

from __future__ import annotations

from typing import Any, Mapping, Optional

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.robot_models.patterns import joints_matching
from pql_hydra.tasks.legged import rewards
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.commands import Share
from pql_hydra.tasks.legged.gait import LEAST_COMMAND, GaitClock
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.state import TermState
from pql_hydra.tasks.terms import KEY, Reward, TerminalReward

Metres = Annotated[float, Field(gt=0, le=10, description="in metres")]
Seconds = Annotated[float, Field(ge=0, le=10, description="in seconds")]
Newtons = Annotated[float, Field(ge=0, description="in newtons")]
Pattern = Annotated[str, Field(description="a pattern for the joints' names")]


def _planar_command(task: CommandedTask) -> Tensor:
    return task.command[:, :2].norm(dim=1)


def action_rate_l2(task: LeggedTask) -> Tensor:
    return (task.action - task.last_action).square().sum(1)


def dof_vel(task: LeggedTask) -> Tensor:
    return task.joint_speeds.square().sum(1)


class DofAcc(TermState):
    """From the change of speed over one control step."""

    state_names = ("speeds", "accelerations")

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        self.speeds = torch.zeros_like(task.joint_speeds)
        self.accelerations = torch.zeros_like(self.speeds)

    def __call__(self, task: LeggedTask) -> Tensor:
        return self.accelerations.square().sum(1)

    def update(self, task: LeggedTask) -> None:
        speeds = task.joint_speeds
        self.speeds, self.accelerations = speeds, (speeds - self.speeds) / task.dt

    def clear(self, task: LeggedTask, mask: Tensor) -> None:
        self.speeds = torch.where(mask[:, None], task.joint_speeds, self.speeds)


def base_height(task: LeggedTask, target: Optional[Metres] = None) -> Tensor:
    """`target` is above the ground under the base. By default it is that of the default pose."""
    offset = 0.0 if target is None else task.base_height - target
    return (task.clearance + offset).square()


def dof_pos_limits(task: LeggedTask, soft: Share = 1.0) -> Tensor:
    """Radians beyond the middle share `soft` of each joint's range."""
    servos = task.robot.servos
    middle, reach = (servos.high + servos.low) / 2, soft * (servos.high - servos.low) / 2
    return ((task.joint_angles - middle).abs() - reach).clamp(min=0).sum(1)


def dof_vel_limits(task: LeggedTask, soft: Share = 1.0) -> Tensor:
    """Rad/s beyond the share `soft` of each speed limit, and at most 1 for a joint."""
    return _beyond(task.joint_speeds, task.robot.servos.speed_limits, soft).clamp(max=1).sum(1)


def torque_limits(task: LeggedTask, soft: Share = 1.0) -> Tensor:
    return _beyond(task.torques, task.robot.servos.torque_limits, soft).sum(1)


def _beyond(values: Tensor, limits: Tensor, soft: float) -> Tensor:
    return (values.abs() - soft * limits).clamp(min=0).masked_fill(limits.isinf(), 0.0)


class FeetAirTime(TermState):
    """At each touchdown, the foot's time in the air less `threshold`. A contact also counts in the
    step after it."""

    state_names = ("air_time", "was_down", "flights")

    def __init__(self, task: CommandedTask, settings: Mapping[str, Any]) -> None:
        self.air_time = torch.zeros(task.num_envs, task.num_feet, device=task.device)
        self.flights = torch.zeros_like(self.air_time)  # seconds, of those that have just ended
        self.was_down = torch.zeros_like(self.air_time, dtype=torch.bool)

    def __call__(self, task: CommandedTask, threshold: Seconds = 0.5) -> Tensor:
        earned = ((self.flights - threshold) * (self.flights > 0)).sum(1)
        return earned * (_planar_command(task) > LEAST_COMMAND)

    def update(self, task: CommandedTask) -> None:
        is_down = task.foot_contacts
        down, air_time = is_down | self.was_down, self.air_time + task.dt
        self.flights = air_time * (down & (self.air_time > 0))
        self.air_time, self.was_down = air_time * ~down, is_down

    def clear(self, task: CommandedTask, mask: Tensor) -> None:
        self.air_time = self.air_time.masked_fill(mask[:, None], 0.0)
        self.was_down = self.was_down & ~mask[:, None]


def stand_still(task: CommandedTask) -> Tensor:
    distance = task.robot.servos.deviations.abs().sum(1)
    return distance * (_planar_command(task) < LEAST_COMMAND)


def stumble(task: LeggedTask) -> Tensor:
    """A foot is pushed sideways five times as hard as upwards."""
    forces = task.foot_forces
    return (forces[..., :2].norm(dim=2) > 5 * forces[..., 2].abs()).any(1)


def feet_contact_forces(task: LeggedTask, max_force: Newtons = 100.0) -> Tensor:
    return (task.foot_forces.norm(dim=2) - max_force).clamp(min=0).sum(1)


class HipPos(TermState):
    """The squared angles of `joints`, from zero."""

    def __init__(self, task: LeggedTask, settings: Mapping[str, Any]) -> None:
        chosen = joints_matching(f"{KEY}.hip_pos.joints", settings["joints"], task.joint_names)
        self.is_chosen = task.tensor([name in chosen for name in task.joint_names])

    def __call__(self, task: LeggedTask, joints: Pattern = "hip_(roll|yaw)") -> Tensor:
        return (task.joint_angles.square() * self.is_chosen).sum(1)


def contact(task: CommandedTask, stance_share: Share = 0.55) -> Tensor:
    """The number of feet that are down in the first `stance_share` of their cycle, and up after."""
    gait = task.states[GaitClock.name]
    cycle = (gait.phase[:, None] + gait.foot_phases + 0.5) % 1  # ours starts with the swing
    return (task.foot_contacts == (cycle < stance_share)).sum(1)


def contact_no_vel(task: LeggedTask) -> Tensor:
    return (task.foot_velocities.square().sum(2) * task.foot_contacts).sum(1)


def feet_swing_height(task: LeggedTask, lift: Metres = 0.045) -> Tensor:
    """How far the feet in the air are from `lift` above where they stand, squared."""
    return ((task.foot_heights - lift).square() * ~task.foot_contacts).sum(1)


TERMS = {
    "torques": Reward(rewards.squared_torques, 0.0),
    "action_rate_l2": Reward(action_rate_l2, 0.0),
    "dof_vel": Reward(dof_vel, 0.0),
    "dof_acc": Reward(DofAcc, 0.0),
    "base_height": Reward(base_height, 0.0),
    "dof_pos_limits": Reward(dof_pos_limits, 0.0),
    "dof_vel_limits": Reward(dof_vel_limits, 0.0),
    "torque_limits": Reward(torque_limits, 0.0),
    "feet_air_time": Reward(FeetAirTime, 0.0),
    "stand_still": Reward(stand_still, 0.0),
    "stumble": Reward(stumble, 0.0),
    "feet_contact_forces": Reward(feet_contact_forces, 0.0),
    "termination": TerminalReward(rewards.alive, 0.0),
    "hip_pos": Reward(HipPos, 0.0),
    "contact": Reward(contact, 0.0),
    "contact_no_vel": Reward(contact_no_vel, 0.0),
    "feet_swing_height": Reward(feet_swing_height, 0.0),
}
NEED_FORCES = ("stumble", "feet_contact_forces")
