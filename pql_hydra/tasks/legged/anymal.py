"""Isaac Gym's Anymal: an ANYmal C follows one velocity command for 50 s."""

from __future__ import annotations

from typing import Any, ClassVar, Mapping

import torch
from torch import Tensor

from pql_hydra.robot_models.keys import ModelKeys
from pql_hydra.tasks.base import Physics, Scene
from pql_hydra.tasks.legged import observations, rewards
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.commands import VelocityCommand
from pql_hydra.tasks.locomotion import ASSETS
from pql_hydra.tasks.robot import observations as joints
from pql_hydra.tasks.terms import Event, Metric, Observation, Reward, Term, Termination

DT = 0.02
LEGS = ("LF", "LH", "RF", "RH")


def knocked(task: Anymal) -> Tensor:
    """The base or a thigh is on the ground."""
    return task.physics.sensordata[:, task.knocks].sum(1) > 0


class Anymal(CommandedTask):
    substeps, max_episode_steps = 2, 2500
    pure_methods = ("targets", "update_states", "outcome", "observe")
    terms: ClassVar[Mapping[str, Term]] = {
        "velocity": Observation(observations.velocity, scale=2.0),
        "spin": Observation(observations.spin, scale=0.25),
        "gravity": Observation(observations.gravity),
        "command": Observation(observations.command, scale=(2.0, 2.0, 0.25)),
        "joint_angles": Observation(joints.joint_angles),
        "joint_speeds": Observation(joints.joint_speeds, scale=0.05),
        "action": Observation(joints.action),
        "tracking_error": Metric(rewards.tracking_error),
        "track_velocity": Reward(rewards.track_velocity, DT),
        "track_turning": Reward(rewards.track_turning, 0.5 * DT),
        "torque": Reward(rewards.squared_torques, -2.5e-5 * DT),
        "fell": Termination(knocked),
        "commands": Event(
            VelocityCommand, at="reset", always=True, largest=(2.0, 1.0, 1.0), standing_share=0.0
        ),
    }

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.legged.scene import add_ground_sensor, legged_spec

        keys = ModelKeys(model=str(ASSETS / "anymal.xml"), feet="foot")
        spec = legged_spec(keys, DT / cls.substeps)
        for body in ("base", *(f"{leg}_thigh" for leg in LEGS)):
            add_ground_sensor(spec, f"knock_{body}", "body", body)
        return Scene(spec, cls.substeps, cls.varied_fields)

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        super().__init__(physics, terms, action_scale=0.5)
        self.knocks = self.sensor_columns("knock_")

    def start_state(self) -> tuple[Tensor, Tensor]:
        qpos = self._rest.repeat(self.num_envs, 1)
        qpos[:, 2].fill_(0.62)
        qpos[:, 7:] *= self.uniform(0.5, 1.5, 12)
        return qpos, torch.nn.functional.pad(self.uniform(-0.1, 0.1, 12), (6, 0))

    def act(self, action: Tensor) -> None:
        self.physics.limit_speed(slice(6, 18), 20.0)
        super().act(action)

    def observe(self) -> dict[str, Tensor]:
        return {name: value.clamp(-5, 5) for name, value in super().observe().items()}
