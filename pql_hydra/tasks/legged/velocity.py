"""Any legged robot follows velocity commands."""

from __future__ import annotations

from typing import Any, ClassVar, List, Mapping, Optional

from typing_extensions import Annotated

from pql_hydra.errors import InputError
from pql_hydra.settings import real
from pql_hydra.tasks.base import Physics
from pql_hydra.tasks.legged import biped, events, legged_gym_rewards, observations, rewards
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.commands import Entry, VelocityCommand, ranges_of
from pql_hydra.tasks.legged.difficulty import Difficulty
from pql_hydra.tasks.legged.model_task import LeggedKeys, LeggedModelTask
from pql_hydra.tasks.legged.terrain import kinds_of
from pql_hydra.tasks.legged.terrain_level import TerrainLevel
from pql_hydra.tasks.robot import events as robot_events
from pql_hydra.tasks.robot import observations as joints
from pql_hydra.tasks.terms import (
    Curriculum,
    Event,
    Metric,
    Observation,
    Reward,
    Term,
    Termination,
)

#: On two legs, each of these takes the place of Velocity's own term of that name.
BIPED_WEIGHTS: Mapping[str, Term] = {
    "track_velocity": Reward(rewards.track_velocity, 2.0),
    "track_turning": Reward(rewards.track_turning, 2.0),
    "stride": Reward(rewards.stride, 2.0),
    "alive": Reward(rewards.alive, 7.0),
    "rocking": Reward(rewards.rocking, -0.3),
    "tilt": Reward(rewards.tilt, -10.0),
    "posture": Reward(biped.JointPosture, -0.5),
    "action_rate": Reward(rewards.action_rate, -4.0),
    "foot_lift": Reward(rewards.foot_lift, -3.0, clearance=biped.CLEARANCE),
}
#: And these are added.
BIPED_ONLY: Mapping[str, Term] = {
    "leg_lift": Reward(biped.LegLift, -4.0),
    "feet_close": Reward(biped.feet_close, -2.0),
    "foot_tilt": Reward(biped.foot_tilt, -3.0),
    "velocity_miss": Reward(rewards.tracking_error, -3.5),
    "turning_miss": Reward(rewards.turning_error, -1.0),
    "difficulty": Curriculum(Difficulty),
}


class VelocityKeys(LeggedKeys):
    max_command: Optional[List[Entry]] = None
    terrain: Any = None
    gait_period: Optional[Annotated[float, real(0.05, 10)]] = None


class Velocity(LeggedModelTask, CommandedTask):
    Keys = VelocityKeys
    pure_methods = ("targets", "update_states", "outcome", "observe", "privileged")
    terms: ClassVar[Mapping[str, Term]] = {
        "velocity": Observation(observations.velocity, noise=0.1),
        "spin": Observation(observations.spin, noise=0.2),
        "gravity": Observation(observations.gravity, noise=0.05),
        "command": Observation(observations.command, scale=(1.0, 1.0, 1.0)),
        "clock": Observation(observations.clock),
        "joint_angles": Observation(joints.joint_angles, noise=0.01),
        "joint_speeds": Observation(joints.joint_speeds, noise=1.0),
        "action": Observation(joints.action),
        "base_state": Observation(observations.base_state, privileged=True),
        "feet_state": Observation(observations.feet_state, privileged=True),
        "true_parameters": Observation(observations.TrueParameters, privileged=True),
        "height_scan": Observation(observations.height_scan, privileged=True),
        "tracking_error": Metric(rewards.tracking_error),
        "turning_error": Metric(rewards.turning_error),
        "rocking_speed": Metric(rewards.rocking_speed),
        "limp": Metric(rewards.limp),
        "track_velocity": Reward(rewards.track_velocity, 1.5),
        "track_turning": Reward(rewards.track_turning, 0.75),
        "stride": Reward(rewards.stride, 1.0),
        "alive": Reward(rewards.alive, 1.0),
        "bouncing": Reward(rewards.bouncing, -1.0),
        "rocking": Reward(rewards.rocking, -0.03),
        "tilt": Reward(rewards.tilt, -3.0),
        "crouch": Reward(rewards.crouch, -3.0),
        "posture": Reward(rewards.posture, -1.0),
        "joint_limits": Reward(rewards.joint_limits, -1.0),
        "action_rate": Reward(rewards.action_rate, -2.5),
        "torque": Reward(rewards.torque, -1.0),
        "foot_slip": Reward(rewards.foot_slip, -0.5),
        "foot_lift": Reward(rewards.foot_lift, -1.0),
        "collision": Reward(rewards.collision, -0.5),
        "fell": Termination(rewards.fell),
        "commands": Event(VelocityCommand, at="reset", every=8.0, always=True),
        "start_pose": Event(robot_events.StartPose, at="reset"),
        "friction": Event(robot_events.friction, at="start"),
        "masses": Event(robot_events.masses, at="start"),
        "centre_of_mass": Event(events.centre_of_mass, at="start"),
        "gains": Event(robot_events.gains, at="start"),
        "delay": Event(robot_events.delay, at="reset"),
        "push": Event(events.push, every=5.0),
        "terrain_level": Curriculum(TerrainLevel),
    }
    optional_terms = legged_gym_rewards.TERMS

    @classmethod
    def parsed_keys(cls, kwargs: Mapping[str, Any]) -> VelocityKeys:
        keys = super().parsed_keys(kwargs)
        if keys.max_command is not None and len(keys.max_command) != 3:
            raise InputError(f"task.kwargs.max_command={keys.max_command}: must be [vx,vy,yaw].")
        commands = (keys.terms or {}).get("commands")
        if keys.max_command and isinstance(commands, dict) and "largest" in commands:
            raise InputError("task.kwargs.max_command is terms.commands.largest: give only one.")
        kinds_of(keys.terrain)
        return keys

    @classmethod
    def terrain_kinds(cls, keys: VelocityKeys) -> tuple[str, ...]:
        return kinds_of(keys.terrain)

    @classmethod
    def needs_foot_forces(cls, keys: VelocityKeys) -> bool:
        changes = keys.terms or {}
        return cls.senses_foot_forces or any(map(changes.get, legged_gym_rewards.NEED_FORCES))

    def __init__(self, physics: Physics, **kwargs: Any) -> None:
        super().__init__(physics, **kwargs)
        self.gait_period = self.keys.gait_period or self.gait_period

    def default_terms(self) -> Mapping[str, Term]:
        terms = _for_a_biped(self.terms) if self.is_biped else dict(self.terms)
        if self.ground is None:
            for name in ("height_scan", "terrain_level"):
                terms.pop(name, None)
        if self.keys.max_command and "commands" in terms:
            largest = {"largest": self.keys.max_command}
            terms["commands"] = terms["commands"].changed("task.kwargs.max_command", largest)
        return terms

    def deployment_facts(self) -> dict[str, Any]:
        commands = self._events.get("commands")
        ranges = ranges_of(commands.arguments.get("largest", ()) if commands else (0, 0, 0))
        return {
            **super().deployment_facts(),
            "max_command": [max(map(abs, ends)) for ends in ranges],
            "command_ranges": ranges,
            "heading_gain": self.states[VelocityCommand.name].heading_gain,
        }


def _for_a_biped(terms: Mapping[str, Term]) -> dict[str, Term]:
    """What a subclass has changed or left out stays so. Without `stride` it has a gait of its own,
    or none, and gets no new terms."""
    result = dict(terms)
    for name in BIPED_WEIGHTS.keys() & terms.keys():
        if vars(terms[name]) == vars(Velocity.terms[name]):
            result[name] = BIPED_WEIGHTS[name]
    if "stride" in terms:
        result.update({name: term for name, term in BIPED_ONLY.items() if name not in terms})
    return result
