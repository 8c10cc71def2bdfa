"""Isaac Gym's Ant and Humanoid: run towards a point 1 km along x."""

from __future__ import annotations

import math
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from pql_hydra.tasks.base import MujocoTask, Outcome, Physics

ASSETS = Path(__file__).parent / "assets"
TARGET_X = 1000.0
# rad/s about each of the torso's axes, and far above any gait's. Gyroscopic forces are integrated
# explicitly, which pumps energy into a faster rotation.
# The `implicit` integrator cures that too, but takes half as long again.
MAX_ANGULAR_SPEED = 15.0


class Locomotion(MujocoTask):
    """A free root followed by hinges, with one motor per hinge in joint order."""

    max_episode_steps = 1000
    substeps = 2
    action_limit = 1.0
    alive_reward: ClassVar[float]
    action_cost: ClassVar[float]
    fall_height: ClassVar[float]
    fall_reward: ClassVar[float]
    angular_velocity_scale: ClassVar[float]
    joint_speed_scale: ClassVar[float]
    sensor_scale: ClassVar[float]

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        model = physics.model
        self.joint_low, self.joint_high = self.tensor(model.jnt_range[1:]).unbind(1)
        self.start_root = self.tensor(model.qpos0[:7])
        self.target = self.tensor([TARGET_X, 0.0])
        gears = self.tensor(model.actuator_gear[:, 0])
        self.effort = gears / gears.max()
        self.action = torch.zeros(self.num_envs, model.nu, device=self.device)

    def reset(self, mask: Tensor) -> None:
        joints = len(self.effort)
        rest = torch.zeros_like(self.joint_low).clamp(self.joint_low, self.joint_high)
        angles = (rest + self.uniform(-0.2, 0.2, joints)).clamp(self.joint_low, self.joint_high)
        qpos = torch.cat([self.start_root.expand(self.num_envs, 7), angles], 1)
        qvel = torch.nn.functional.pad(self.uniform(-0.1, 0.1, joints), (6, 0))
        self.physics.reset(mask, qpos, qvel)
        self.action = self.action.masked_fill(mask[:, None], 0.0)

    def step(self, action: Tensor) -> Outcome:
        self.action = action.clamp(-1, 1)
        before = self.physics.qpos[:, :2].clone()
        self.physics.limit_speed(slice(3, 6), MAX_ANGULAR_SPEED)
        self.physics.step(self.action)
        return self.outcome(before)

    def outcome(self, xy_before: Tensor) -> Outcome:
        qpos = self.physics.qpos
        old, new = self.target - xy_before, self.target - qpos[:, :2]
        # |old| - |new|, without subtracting two float32 distances of about 1,000.
        gain = ((qpos[:, :2] - xy_before) * (old + new)).sum(1) / (
            old.norm(dim=1) + new.norm(dim=1)
        )
        w, x, y, z = qpos[:, 3:7].T.contiguous()
        up, heading = _up_and_heading(w, x, y, z, new)
        joint_speed = self.joint_speed_scale * self.physics.qvel[:, 6:]
        terms = {
            "progress": gain / self.dt,
            "posture": 0.1 * (up > 0.93) + 0.5 * (heading / 0.8).clamp(max=1),
            "action_cost": -self.action_cost * self.action.square().sum(1),
            "energy_cost": -0.05 * ((self.action * joint_speed).abs() * self.effort).sum(1),
            "limit_cost": -self.limit_cost(self.joint_positions()),
        }
        fell = qpos[:, 2] < self.fall_height
        reward = self.alive_reward + torch.stack(list(terms.values())).sum(0)
        return Outcome(reward.masked_fill(fell, self.fall_reward), fell, terms)

    def limit_cost(self, positions: Tensor) -> Tensor:
        raise NotImplementedError

    def joint_positions(self) -> Tensor:
        """Joint angles, with each joint's range mapped to [-1, 1]."""
        low, high = self.joint_low, self.joint_high
        return (2 * self.physics.qpos[:, 7:] - (high + low)) / (high - low)

    def observe(self) -> Tensor:
        qpos, qvel = self.physics.qpos, self.physics.qvel
        w, x, y, z = qpos[:, 3:7].T.contiguous()
        to_target = self.target - qpos[:, :2]
        # A free body's linear velocity is in the world frame, and its angular one in its own.
        axis, world_velocity = qpos[:, 4:7], qvel[:, :3]
        twist = 2 * torch.linalg.cross(world_velocity, axis)
        velocity = world_velocity + w[:, None] * twist + torch.linalg.cross(twist, axis)
        yaw = torch.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        roll = torch.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        bearing = torch.atan2(to_target[:, 1], to_target[:, 0]) - yaw
        bearing = (bearing + math.pi) % (2 * math.pi) - math.pi
        columns = [
            qpos[:, 2:3],
            velocity,
            self.angular_velocity_scale * qvel[:, 3:6],
            torch.stack([yaw, roll, bearing, *_up_and_heading(w, x, y, z, to_target)], 1),
            self.joint_positions(),
            self.joint_speed_scale * qvel[:, 6:],
            self.sensor_scale * self.physics.sensordata,
            self.action,
        ]
        return torch.cat(columns, 1)


def _up_and_heading(
    w: Tensor, x: Tensor, y: Tensor, z: Tensor, to_target: Tensor
) -> tuple[Tensor, Tensor]:
    """The torso's z axis along the vertical, and its x axis along the way to the target."""
    forward = (1 - 2 * (y * y + z * z)) * to_target[:, 0] + 2 * (x * y + w * z) * to_target[:, 1]
    return 1 - 2 * (x * x + y * y), forward / to_target.norm(dim=1)


class Ant(Locomotion):
    mjcf = ASSETS / "ant.xml"
    pure_methods = ("outcome", "observe")
    alive_reward, action_cost = 0.5, 0.005
    fall_height, fall_reward = 0.31, -2.0
    angular_velocity_scale, joint_speed_scale, sensor_scale = 1.0, 0.2, 0.1

    def limit_cost(self, positions: Tensor) -> Tensor:
        return 0.1 * (positions > 0.99).sum(1)


class Humanoid(Locomotion):
    mjcf = ASSETS / "humanoid.xml"
    pure_methods = ("outcome", "observe")
    alive_reward, action_cost = 2.0, 0.01
    fall_height, fall_reward = 0.8, -1.0
    angular_velocity_scale, joint_speed_scale, sensor_scale = 0.25, 0.1, 0.01

    def limit_cost(self, positions: Tensor) -> Tensor:
        # MuJoCo's limits are soft, so a joint can pass its range. PhysX's cannot.
        return 0.25 * ((positions.abs().clamp(0.98, 1) - 0.98) / 0.02 * self.effort).sum(1)
