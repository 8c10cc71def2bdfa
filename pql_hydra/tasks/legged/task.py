"""What every task of a legged robot shares: the robot on its ground."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.robot_models.layout import Layout
from pql_hydra.tasks.legged.gait import FeetTimers
from pql_hydra.tasks.legged.terrain import Ground
from pql_hydra.tasks.robot.robot import Robot
from pql_hydra.tasks.robot.task import RobotTask, attribute_of
from pql_hydra.tasks.state import TermState
from pql_hydra.tasks.terms import Term

GRAVITY = 9.81
MAX_ANGULAR_SPEED = 15.0  # rad/s, as for Ant
NARROWEST_ACTION, WIDEST_ACTION = 0.3, 0.7  # radians from the default pose
STRIDE_ACTION, UPPER_BODY_ACTION = 0.6, 0.15  # the same, for a biped
HIGHEST_STEP = 0.16  # that a biped's actions reach, times the height


def _base(task: LeggedTask) -> Any:
    return task.robot.base


def _feet(task: LeggedTask) -> Any:
    return task.robot.feet


def _timers(task: LeggedTask) -> Any:
    return task.states[FeetTimers.name]


def _biped_scales(model: Any, joints: Any, height: float) -> np.ndarray:
    """Exploration is in proportion to them, so each joint gets only the range that walking needs:
    a stride and a foot's lift about a leg's pitch axis, less about the others, least above."""
    from pql_hydra.robot_models.legs import joint_axes, leg_joints, lifts

    pitches = abs(joint_axes(model, joints)[:, 1]) > 0.7
    for_lifting = abs(lifts(model, joints, HIGHEST_STEP * height)).max(0)
    of_legs = np.maximum(np.where(pitches, STRIDE_ACTION, NARROWEST_ACTION), for_lifting)
    return np.where(leg_joints(model, joints).any(0), of_legs, UPPER_BODY_ACTION)


class LeggedTask(RobotTask):
    """Runs a prepared legged model. Forward is the world's x axis in the default pose."""

    varied_fields: ClassVar[tuple[str, ...]] = ()
    terms: ClassVar[Mapping[str, Term]] = {}
    shared_states: ClassVar[tuple[type[TermState], ...]] = (FeetTimers,)

    orientation = attribute_of(_base, "orientation")
    velocity = attribute_of(_base, "velocity")
    spin = attribute_of(_base, "angular_velocity")
    gravity = attribute_of(_base, "gravity")
    num_feet = attribute_of(_feet, "count")
    foot_contacts = attribute_of(_feet, "contacts")
    foot_velocities = attribute_of(_feet, "velocities")
    foot_forces = attribute_of(_feet, "forces")
    other_contacts = attribute_of(_feet, "other_contacts")
    air_time = attribute_of(_timers, "air_time")
    contact_time = attribute_of(_timers, "contact_time")

    def make_robot(self) -> Robot:
        model = self.physics.model
        layout = Layout.of(model)
        robot = Robot(self, layout)
        self.ground = Ground.of(model, self.device)
        self.is_biped = layout.is_biped
        self.height = layout.height  # of the centre of mass, standing
        self.weight_moment = robot.mass * GRAVITY * self.height
        self.base_height = float(model.key_qpos[0, 2])
        first = self.sensor_columns("torque").start
        self._torque_at = slice(first, first + robot.servos.count)
        robot.servos.scale = self.tensor(self._default_scales(robot, layout))
        return robot

    def _default_scales(self, robot: Robot, layout: Layout) -> np.ndarray:
        """A full action asks a joint for its torque limit, or for the robot's weight times its
        height if that is less. It rolls a wheel at √(g times height)."""
        servos, count = robot.servos, robot.servos.count
        gains = robot.model.actuator_gainprm[:count, 0]
        reach = np.minimum(servos.efforts[:count], self.weight_moment) / gains
        scales = reach.clip(NARROWEST_ACTION, WIDEST_ACTION)
        if layout.is_biped:
            scales = _biped_scales(robot.model, servos.joints, self.height)
        scales = np.minimum(scales, np.ptp(servos.ranges, axis=1) / 2)
        radii = layout.wheel_radii[:count][servos.wheels]
        scales[servos.wheels] = math.sqrt(GRAVITY * self.height) / radii
        return scales

    @property
    def torques(self) -> Tensor:
        return self.physics.sensordata[:, self._torque_at]

    @property
    def foot_heights(self) -> Tensor:
        """[N, feet]: above the ground, and zero when standing."""
        feet = self.robot.feet
        positions = feet.positions
        return positions[..., 2] - feet.rest_heights - self.ground_height(positions[..., :2])

    @property
    def clearance(self) -> Tensor:
        """[N]: the base's height above the ground, less what it is when standing."""
        position = self.robot.base.position
        return position[:, 2] - self.base_height - self.ground_height(position[:, :2])

    def ground_height(self, xy: Tensor) -> Tensor:
        return torch.zeros_like(xy[..., 0]) if self.ground is None else self.ground.height(xy)

    def act(self, action: Tensor) -> None:
        self.physics.limit_speed(slice(3, 6), MAX_ANGULAR_SPEED)
        super().act(action)

    def start_state(self) -> tuple[Tensor, Tensor]:
        """The default pose, a little above the ground."""
        qpos, qvel = super().start_state()
        qpos = self.placed(qpos.clone())
        qpos[:, 2] += 0.05 * self.height
        return qpos, qvel

    def placed(self, qpos: Tensor) -> Tensor:
        """`qpos`, with the base moved to where each environment starts."""
        return qpos

    def deployment_facts(self) -> dict[str, Any]:
        assert self.robot.layout is not None
        offset = self.robot.layout.root_offset.tolist()
        return {**super().deployment_facts(), "base_offset": offset}
