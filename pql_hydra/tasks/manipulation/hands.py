"""Isaac Gym's ShadowHand and AllegroHand: rotate a cube in the hand to one goal after another."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Mapping

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import Physics, Scene
from pql_hydra.tasks.term_task import TermTask
from pql_hydra.tasks.terms import Event, Metric, Observation, Reward, Term, Termination

SPEED_SCALE, FORCE_SCALE = 0.2, 10.0
MAX_ANGULAR_SPEED = 64.0  # rad/s, of the cube: Isaac Gym's default limit
Distance = Annotated[float, Field(gt=0, le=10, description="in metres")]


def joint_angles(task: Hand) -> Tensor:
    """With each joint's range mapped to [-1, 1]."""
    return (2 * task.physics.qpos[:, 7:] - task.high - task.low) / (task.high - task.low)


def joint_speeds(task: Hand) -> Tensor:
    return SPEED_SCALE * task.physics.qvel[:, 6:]


def joint_torques(task: Hand) -> Tensor:
    return FORCE_SCALE * task.physics.sensordata[:, task.columns["torque"]]


def cube(task: Hand) -> Tensor:
    qpos, qvel = task.physics.qpos, task.physics.qvel
    angular_velocity = SPEED_SCALE * rotations.rotated(qpos[:, 3:7], qvel[:, 3:6])
    return torch.cat(
        [qpos[:, :3], rotations.w_last(qpos[:, 3:7]), qvel[:, :3], angular_velocity], 1
    )


def goal(task: Hand) -> Tensor:
    quaternions = map(rotations.w_last, (task.goal, task.rotation_from_goal))
    return torch.cat([task.goal_position.expand(task.num_envs, 3), *quaternions], 1)


def fingertips(task: Hand) -> Tensor:
    tips = task.physics.sensordata[:, task.columns["tip"]].unflatten(1, (-1, 13))
    return torch.cat([tips[..., :3], rotations.w_last(tips[..., 3:7]), tips[..., 7:]], 2)


def fingertip_wrenches(task: Hand) -> Tensor:
    return FORCE_SCALE * task.physics.sensordata[:, task.columns["wrench"]]


def action(task: Hand) -> Tensor:
    return task.action


def distance(task: Hand) -> Tensor:
    return (task.physics.qpos[:, :3] - task.goal_position).norm(dim=1)


def angle(task: Hand) -> Tensor:
    return 2 * task.rotation_from_goal[:, 1:].norm(dim=1).clamp(max=1).asin()


def closeness(task: Hand) -> Tensor:
    return 1 / (angle(task) + 0.1)


def reached(task: Hand) -> Tensor:
    return angle(task) <= 0.1


def effort(task: Hand) -> Tensor:
    return task.action.square().sum(1)


def dropped(task: Hand, farthest: Distance = 0.24) -> Tensor:
    return distance(task) >= farthest


def successes(task: Hand) -> Tensor:
    """Goals reached in this episode."""
    return task.successes + reached(task)


def first_goal(task: Hand, mask: Tensor) -> None:
    task.successes = task.successes.masked_fill(mask, 0)
    task.new_goal(mask)


def next_goal(task: Hand, mask: Tensor) -> None:
    done = mask & reached(task)
    task.successes = task.successes + done
    task.new_goal(done)


STATE: dict[str, Term] = {
    "joint_angles": Observation(joint_angles),
    "joint_speeds": Observation(joint_speeds),
    "joint_torques": Observation(joint_torques),
    "cube": Observation(cube),
    "goal": Observation(goal),
}
RULES: dict[str, Term] = {
    "action": Observation(action),
    "successes": Metric(successes),
    "distance": Reward(distance, -10.0),
    "closeness": Reward(closeness, 1.0),
    "reached": Reward(reached, 250.0),
    "effort": Reward(effort, -0.0002),
    "dropped": Termination(dropped),
    "first_goal": Event(first_goal, at="reset", always=True),
    "next_goal": Event(next_goal, every=1e-6, always=True),  # so at every step
}


class Hand(TermTask):
    """The cube's free joint comes first in the model, and then the hand's hinges."""

    max_episode_steps = 600
    action_limit = 1.0

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        super().__init__(physics, terms)
        model = physics.model
        self.action_low, self.action_high = [-1.0] * model.nu, [1.0] * model.nu
        self.low, self.high = self.tensor(model.jnt_range[1:]).T.contiguous()
        driven = model.jnt_range[model.actuator_trnid[:, 0]]
        self.middle, self.reach = self.tensor(driven.mean(1)), self.tensor(driven @ [-0.5, 0.5])
        self.start_position = self.tensor(model.qpos0[:3])
        self.goal_position = self.tensor(model.qpos0[:3] - [0, 0, 0.04])
        self.goal = self.tensor([[1.0, 0, 0, 0]] * self.num_envs)
        self.successes = torch.zeros(self.num_envs, device=self.device)
        names = {model.sensor(i).name.partition("_")[0] for i in range(model.nsensor)}
        self.columns = {name: self.sensor_columns(name) for name in names}

    @property
    def rotation_from_goal(self) -> Tensor:
        return rotations.product(self.physics.qpos[:, 3:7], rotations.inverse(self.goal))

    def act(self, action: Tensor) -> None:
        self.action = action.clamp(-1, 1)
        self.physics.limit_speed(slice(3, 6), MAX_ANGULAR_SPEED)
        self.physics.step(self.middle + self.reach * self.action)

    def start_state(self) -> tuple[Tensor, Tensor]:
        angles = 0.2 * self.low.lerp(self.high, self.uniform(0, 1, len(self.low)))
        position = self.start_position + self.uniform(-0.01, 0.01, 3)
        qpos = torch.cat([position, self._random_rotation(), angles.clamp(self.low, self.high)], 1)
        return qpos, torch.zeros_like(self.physics.qvel)

    def new_goal(self, mask: Tensor) -> None:
        self.goal = torch.where(mask[:, None], self._random_rotation(), self.goal)
        self.physics.mocap_quat[:, 0] = self.goal  # for video

    def observe(self) -> dict[str, Tensor]:
        return {name: value.clamp(-5, 5) for name, value in super().observe().items()}

    def _random_rotation(self) -> Tensor:
        x, y = self.uniform(-math.pi, math.pi, 2).unbind(1)
        return rotations.product(rotations.about(0, x), rotations.about(1, y))


class ShadowHand(Hand):
    substeps = 2
    pure_methods = ("outcome", "observe")
    terms: ClassVar[Mapping[str, Term]] = {
        **STATE,
        "fingertips": Observation(fingertips),
        "fingertip_wrenches": Observation(fingertip_wrenches),
        **RULES,
    }

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.manipulation.hand_models import shadow

        return Scene(shadow(), cls.substeps, cls.varied_fields)


class AllegroHand(Hand):
    substeps = 4
    pure_methods = ("outcome", "observe")
    terms: ClassVar[Mapping[str, Term]] = {**STATE, **RULES}

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.manipulation.hand_models import allegro

        return Scene(allegro(), cls.substeps, cls.varied_fields)
