"""Isaac Gym's FrankaCubeStack: put the small cube on the large one, and let go."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Mapping

import torch
from torch import Tensor

from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import Physics, Scene
from pql_hydra.tasks.manipulation import operational_space
from pql_hydra.tasks.term_task import TermTask
from pql_hydra.tasks.terms import Observation, Reward, Term, Termination

TABLE, SMALL, LARGE = 1.025, 0.05, 0.07  # the table's height, and the cubes' sides
REST = (0, 0.1963, 0, -2.618, 0, 2.9416, 0.7854, 0.035, 0.035)
APART = (SMALL + LARGE) * math.sqrt(2)  # at least, at the start
TRIES = 16  # positions drawn for the small cube, of which at most 36% are too near
MAX_ANGULAR_SPEED = 64.0  # rad/s, of a cube: Isaac Gym's default limit


def small_cube(task: FrankaCubeStack) -> Tensor:
    return torch.cat([rotations.w_last(task.physics.qpos[:, 12:16]), task.small], 1)


def between_cubes(task: FrankaCubeStack) -> Tensor:
    return task.physics.qpos[:, 16:19] - task.small


def hand(task: FrankaCubeStack) -> Tensor:
    return torch.cat([task.grip[:, :3], rotations.w_last(task.grip[:, 3:7])], 1)


def fingers(task: FrankaCubeStack) -> Tensor:
    return task.physics.qpos[:, 7:9]


def stacked(task: FrankaCubeStack) -> Tensor:
    centred = between_cubes(task)[:, :2].norm(dim=1) < 0.02
    level = (task.small[:, 2] - TABLE - LARGE - SMALL / 2).abs() < 0.02
    return centred & level & ((task.small - task.grip[:, :3]).norm(dim=1) > 0.04)


def lifted(task: FrankaCubeStack) -> Tensor:
    return (task.small[:, 2] - TABLE - SMALL > 0.04) & ~stacked(task)


def aligned(task: FrankaCubeStack) -> Tensor:
    x, y, z = between_cubes(task).unbind(1)
    distance = torch.stack([x, y, z + (SMALL + LARGE) / 2], 1).norm(dim=1)
    return (1 - (10 * distance).tanh()) * lifted(task)


def reaching(task: FrankaCubeStack) -> Tensor:
    tips = task.physics.sensordata[:, task.columns["tip"]]
    points = torch.cat([task.grip[:, :3], tips], 1).unflatten(1, (3, 3))
    near = 1 - (10 * (points - task.small[:, None]).norm(dim=2).mean(1)).tanh()
    return near.maximum(aligned(task)) * ~stacked(task)


class FrankaCubeStack(TermTask):
    """An action moves the hand along and about the world's axes. Its last entry opens it if ≥ 0."""

    substeps, max_episode_steps = 2, 300
    action_limit = 1.0
    pure_methods = ("controls", "outcome", "observe")
    terms: ClassVar[Mapping[str, Term]] = {
        "small_cube": Observation(small_cube),
        "between_cubes": Observation(between_cubes),
        "hand": Observation(hand),
        "fingers": Observation(fingers),
        "reaching": Reward(reaching, 0.1),
        "lifted": Reward(lifted, 1.5),
        "aligned": Reward(aligned, 2.0),
        "stacked": Reward(stacked, 16.0),
        "success": Termination(stacked),
    }

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.manipulation.franka_model import panda

        return Scene(panda(TABLE, SMALL, LARGE), cls.substeps, cls.varied_fields)

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        super().__init__(physics, terms)
        model = physics.model
        self.action_low, self.action_high = [-1.0] * 7, [1.0] * 7
        self.action, self.last_action = (self.action[:, :7].clone() for _ in range(2))
        self.rest, self.largest = self.tensor(REST), self.tensor([0.1] * 3 + [0.5] * 3)
        self.low, self.high = self.tensor(model.jnt_range[:7]).T.contiguous()
        self.arm = operational_space.Arm(model, 7, self.tensor)
        self.columns = {x: self.sensor_columns(x) for x in ("link", "flange", "grip", "tip")}

    @property
    def small(self) -> Tensor:
        return self.physics.qpos[:, 9:12]

    @property
    def grip(self) -> Tensor:
        """[N, 13]: the position, quaternion, and linear and angular velocity of the point between
        the fingertips."""
        return self.physics.sensordata[:, self.columns["grip"]]

    def act(self, action: Tensor) -> None:
        for columns, limit in ((slice(0, 4), 2.175), (slice(4, 7), 2.61)):
            self.physics.limit_speed(columns, limit)
        for columns in (slice(12, 15), slice(18, 21)):
            self.physics.limit_speed(columns, MAX_ANGULAR_SPEED)
        self.physics.step(self.controls(action))

    def controls(self, action: Tensor) -> Tensor:
        physics, action = self.physics, action.clamp(-1, 1)
        links = physics.sensordata[:, self.columns["link"]].unflatten(1, (7, 7))
        flange = physics.sensordata[:, self.columns["flange"]]
        torques = operational_space.torques(
            *self.arm.dynamics(links[..., :3], links[..., 3:], flange),
            move=self.largest * action[:, :6],
            twist=self.grip[:, 7:],
            to_rest=self.rest[:7] - physics.qpos[:, :7],
            speeds=physics.qvel[:, :7],
        )
        opening = 0.04 * (action[:, 6:] >= 0)
        return torch.cat([torques, opening, opening], 1)

    def start_state(self) -> tuple[Tensor, Tensor]:
        arm = (self.rest[:7] + self.uniform(-0.25, 0.25, 7)).clamp(self.low, self.high)
        large, tries = self.uniform(-0.25, 0.25, 2), self.uniform(-0.25, 0.25, TRIES, 2)
        first = ((tries - large[:, None]).norm(dim=2) >= APART).byte().argmax(1)
        small = tries.take_along_dim(first[:, None, None], 1)[:, 0]
        parts = [arm, self.rest[7:].expand(self.num_envs, 2)]
        for xy, side in ((small, SMALL), (large, LARGE)):
            parts.append(torch.nn.functional.pad(xy, (0, 1), value=TABLE + side / 2))
            parts.append(rotations.about(2, self.uniform(-0.785, 0.785)))
        return torch.cat(parts, 1), torch.zeros_like(self.physics.qvel)
