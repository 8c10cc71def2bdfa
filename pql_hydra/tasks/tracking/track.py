"""Any legged robot follows a recorded motion."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar, Mapping

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.errors import InputError
from pql_hydra.motions.keys import MotionKeys
from pql_hydra.robot_models.layout import Layout
from pql_hydra.settings import real
from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import Physics
from pql_hydra.tasks.legged import events
from pql_hydra.tasks.legged import observations as legged
from pql_hydra.tasks.legged.model_task import LeggedKeys, LeggedModelTask
from pql_hydra.tasks.legged.rewards import action_rate, alive
from pql_hydra.tasks.legged.task import NARROWEST_ACTION
from pql_hydra.tasks.robot import events as robot_events
from pql_hydra.tasks.robot import observations as joints
from pql_hydra.tasks.robot.robot import Robot
from pql_hydra.tasks.terms import Curriculum, Event, Metric, Observation, Reward, Term, Termination
from pql_hydra.tasks.tracking import observations, rewards
from pql_hydra.tasks.tracking.errors import BodyErrors, body_errors, rotation_vector
from pql_hydra.tasks.tracking.reference import Reference
from pql_hydra.tasks.tracking.starts import FailureBins, start_frames, start_noise


class TrackKeys(LeggedKeys, MotionKeys):
    episode_seconds: Annotated[float, real(0.1, 1e6)] = 10.0


class Track(LeggedModelTask):
    """An action is an offset from the clip's angles."""

    Keys, motion_key = TrackKeys, "motion"
    pure_methods = ("targets", "update_states", "outcome", "observe", "privileged")
    shared_states = (*LeggedModelTask.shared_states, Reference)
    replays = False  # for a viewer: the robot is put in the clip's poses, with no physics
    terms: ClassVar[Mapping[str, Term]] = {
        "velocity": Observation(legged.velocity, noise=0.1),
        "spin": Observation(legged.spin, noise=0.2),
        "gravity": Observation(legged.gravity, noise=0.05),
        "joint_angles": Observation(joints.joint_angles, noise=0.01),
        "joint_speeds": Observation(joints.joint_speeds, noise=0.5),
        "action": Observation(joints.action),
        "joint_errors": Observation(observations.joint_errors, noise=0.01),
        "orientation_error": Observation(observations.orientation_error, noise=0.03),
        "clip_base": Observation(observations.clip_base),
        "clip_speeds": Observation(observations.clip_speeds),
        "clip_ahead": Observation(observations.clip_ahead),
        "position_error": Observation(observations.position_error, privileged=True),
        "body_distances": Observation(observations.body_distances, privileged=True),
        "base_state": Observation(legged.base_state, privileged=True),
        "feet_state": Observation(legged.feet_state, privileged=True),
        "true_parameters": Observation(legged.TrueParameters, privileged=True),
        "pose_error": Metric(rewards.pose_error),
        "drift": Metric(rewards.drift),
        "success": Metric(rewards.success),
        "base_position": Reward(rewards.base_position, 0.5),
        "base_orientation": Reward(rewards.base_orientation, 0.5),
        "body_positions": Reward(rewards.body_positions, 2.0),
        "feet_heights": Reward(rewards.feet_heights, 1.5),
        "body_orientations": Reward(rewards.body_orientations, 1.0),
        "body_velocities": Reward(rewards.body_velocities, 1.0),
        "body_angular_velocities": Reward(rewards.body_angular_velocities, 0.5),
        "alive": Reward(alive, 1.0),
        "action_rate": Reward(action_rate, -4.0),
        "strayed": Termination(rewards.strayed),
        "failures": Curriculum(FailureBins),
        "start_noise": Event(start_noise, at="reset"),
        "friction": Event(robot_events.friction, at="start"),
        "masses": Event(robot_events.masses, at="start", payload_range=(0.0, 0.05)),
        "centre_of_mass": Event(events.centre_of_mass, at="start", range=(-0.04, 0.04)),
        "gains": Event(robot_events.gains, at="start"),
        "delay": Event(robot_events.delay, at="reset"),
        "push": Event(events.push, every=5.0, range=(-0.3, 0.3)),
    }

    @classmethod
    def parsed_keys(cls, kwargs: Mapping[str, Any]) -> TrackKeys:
        keys = super().parsed_keys(kwargs)
        if not keys.motion:
            raise InputError(
                f"{cls.__name__} needs task.kwargs.motion=CLIP: a .csv or an .npz file, or a "
                "folder of them."
            )
        return keys

    @classmethod
    def located_kwargs(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        motion = Path(str(cls.parsed_keys(kwargs).motion)).expanduser().resolve()
        return {**super().located_kwargs(kwargs), "motion": str(motion)}

    def __init__(self, physics: Physics, **kwargs: Any) -> None:
        from pql_hydra.motions.loading import digests_of, load_motions

        dt = float(physics.model.opt.timestep) * physics.substeps
        keys = self.parsed_keys(kwargs)
        self.motions, self._digests = load_motions(keys, physics.model, dt), digests_of(keys)
        self.max_episode_steps = max(len(motion.qpos) for motion in self.motions) - 1
        super().__init__(physics, **kwargs)

    def _before_terms(self) -> None:
        super()._before_terms()
        model, servos = self.physics.model, self.robot.servos
        self.bodies = self.robot.watch_bodies()
        self.is_wheel = self.tensor(servos.wheels).bool()
        wheels = model.jnt_bodyid[servos.joints[servos.wheels]]
        self.is_no_wheel = self.tensor(~np.isin(model.body_weldid[1:, None], wheels))
        feet = [model.geom(geoms[0]).bodyid[0] for geoms in Layout.of(model).feet]
        self.foot_bodies = self.tensor(feet).long() - 1  # `body_errors` leaves out the world
        self._training_steps = round(self.keys.episode_seconds / self.dt)

    def _default_scales(self, robot: Robot, layout: Layout) -> np.ndarray:
        """Arms have work to do here, so they get more than they do for walking."""
        narrowest = np.minimum(NARROWEST_ACTION, np.ptp(robot.servos.ranges, axis=1) / 2)
        return np.maximum(super()._default_scales(robot, layout), narrowest)

    @property
    def reference(self) -> Reference:
        return self.states[Reference.name]

    @property
    def body_errors(self) -> BodyErrors:
        return body_errors(self.reference.bodies[self.reference.frame], self.bodies.state[:, 1:])

    @property
    def base_offset(self) -> Tensor:
        """[N, 3]: from the robot's base to the clip's, in the world's frame."""
        return self.reference.qpos[self.reference.frame, :3] - self.robot.base.position

    @property
    def base_rotation(self) -> Tensor:
        """[N, 3]: the same, as a rotation vector."""
        clip, robot = self.reference.qpos[self.reference.frame, 3:7], self.physics.qpos[:, 3:7]
        return rotation_vector(rotations.product(clip, rotations.inverse(robot)))

    def targets(self, action: Tensor) -> Tensor:
        reference, servos = self.reference, self.robot.servos
        speeds = reference.speeds[reference.ahead(1)]
        # The servos' delay holds back the clip's part of a target too.
        angles = reference.angles[reference.ahead(1)] - servos.delay[:, None] * speeds
        offsets = torch.where(self.is_wheel, speeds, angles - servos.default_pose)
        return servos.controls(action, offsets)

    def act(self, action: Tensor) -> None:
        if not self.replays:
            return super().act(action)
        reference, frame = self.reference, self.reference.ahead(1)
        every = torch.ones_like(self.terminated)
        return self.physics.reset(every, reference.qpos[frame], reference.qvel[frame])

    def start_state(self) -> tuple[Tensor, Tensor]:
        reference = self.reference
        reference.drawn_frame = frame = start_frames(self)
        qpos = reference.qpos[frame]
        qpos[:, 2] += reference.lift[frame]
        return qpos, reference.qvel[frame]

    def reached_time_limit(self) -> Tensor:
        reference = self.reference
        if self.run_info.evaluating:
            return reference.at_end
        return reference.at_end | (reference.frame - reference.first_frame >= self._training_steps)

    def total_reward(self, terms: Tensor) -> Tensor:
        """Never below zero, or straying would pay."""
        return terms.sum(0).clamp(min=0)

    def deployment_facts(self) -> dict[str, Any]:
        return {**super().deployment_facts(), "clip_sha256": self._digests}

    def video_reference(self) -> Tensor:
        return self.reference.qpos[self.reference.frame[0]]
