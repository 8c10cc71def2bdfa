"""Any legged MJCF follows velocity commands."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar, Dict, List, Mapping, Optional

from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.settings import Settings, real, whole_number
from pql_hydra.errors import InputError
from pql_hydra.tasks.base import Physics, Scene
from pql_hydra.tasks.legged import events, observations, rewards
from pql_hydra.tasks.legged.robot import LeggedTask
from pql_hydra.tasks.legged.terrain import kinds_of
from pql_hydra.tasks.terms import (
    Curriculum,
    Event,
    Metric,
    Observation,
    Reward,
    Term,
    Termination,
)


class VelocityKeys(Settings):
    model: Optional[str] = None
    feet: Any = None
    pose: Any = None
    max_command: Optional[List[Annotated[float, real(0, 100)]]] = None
    terrain: Any = None
    stiffness: Optional[Annotated[float, real(0, above=True)]] = None
    damping: Optional[Annotated[float, real(0)]] = None
    action_scale: Optional[Annotated[float, real(0, 10, above=True)]] = None
    gait_period: Optional[Annotated[float, real(0.05, 10)]] = None
    control_dt: Annotated[float, real(0.001, 0.1)] = 0.02
    substeps: Annotated[int, whole_number(1, 100)] = 4
    terms: Optional[Dict[str, Any]] = None


class Velocity(LeggedTask):
    pure_methods = ("targets", "timers", "outcome", "observe", "privileged")
    varied_fields, model_key = events.VARIED, "model"
    terms: ClassVar[Mapping[str, Term]] = {
        "velocity": Observation(observations.velocity, noise=0.1),
        "spin": Observation(observations.spin, noise=0.2),
        "gravity": Observation(observations.gravity, noise=0.05),
        "command": Observation(observations.command),
        "clock": Observation(observations.clock),
        "joint_angles": Observation(observations.joint_angles, noise=0.01),
        "joint_speeds": Observation(observations.joint_speeds, noise=1.0),
        "action": Observation(observations.action),
        "base_state": Observation(observations.base_state, privileged=True),
        "feet_state": Observation(observations.feet_state, privileged=True),
        "true_parameters": Observation(observations.true_parameters, privileged=True),
        "height_scan": Observation(observations.height_scan, privileged=True),
        "tracking_error": Metric(rewards.tracking_error),
        "turning_error": Metric(rewards.turning_error),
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
        "commands": Event(events.commands, at="reset", every=8.0, always=True),
        "start_pose": Event(events.start_pose, at="reset"),
        "friction": Event(events.friction, at="start"),
        "masses": Event(events.masses, at="start"),
        "centre_of_mass": Event(events.centre_of_mass, at="start"),
        "gains": Event(events.gains, at="start"),
        "delay": Event(events.delay, at="reset"),
        "push": Event(events.push, every=5.0),
        "terrain_level": Curriculum(events.terrain_level),
    }

    @classmethod
    def located_kwargs(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**kwargs, "model": str(Path(str(_keys(kwargs).model)).expanduser().resolve())}

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.legged.scene import load, prepare

        keys = _keys(kwargs)
        if not Path(str(keys.model)).expanduser().is_file():
            raise InputError(
                f"task.kwargs.model={keys.model}: there is no such file. If the robot has moved, "
                "give that key its new path."
            )
        spec = prepare(
            load(keys.model), keys.feet, keys.control_dt / keys.substeps, keys.pose,
            kinds_of(keys.terrain), keys.stiffness, keys.damping,
        )  # fmt: skip
        lean = spec.copy()
        lean.discard_visual()
        return Scene(lean, keys.substeps, cls.varied_fields, drawn=spec)

    def __init__(self, physics: Physics, **kwargs: Any) -> None:
        self.keys = keys = _keys(kwargs)
        super().__init__(physics, keys.terms)
        if keys.action_scale:
            self.action_scale.fill_(keys.action_scale)
        self.gait_period = keys.gait_period or self.gait_period
        self.parameters = observations.read_parameters(self)

    def default_terms(self) -> Mapping[str, Term]:
        terms = dict(self.terms)
        if self.ground is None:
            for name in ("height_scan", "terrain_level"):
                terms.pop(name, None)
        if self.keys.max_command and "commands" in terms:
            largest = {"largest": self.keys.max_command}
            terms["commands"] = terms["commands"].changed("task.kwargs.max_command", largest)
        return terms

    def reset_every_world(self) -> None:
        super().reset_every_world()
        self.parameters = observations.read_parameters(self)

    def deployment_facts(self) -> dict[str, Any]:
        commands = self._events.get("commands")
        largest = commands.arguments.get("largest", ()) if commands else (0, 0, 0)
        return {**super().deployment_facts(), "max_command": list(largest)}

    def total_reward(self, terms: Tensor) -> Tensor:
        """Never below zero, or falling would pay."""
        return terms.sum(0).clamp(min=0)


def _keys(kwargs: Mapping[str, Any]) -> VelocityKeys:
    keys = VelocityKeys.parse(dict(kwargs), prefix="task.kwargs.")
    if not keys.model:
        raise InputError("task=Velocity needs task.kwargs.model=FILE.xml, the robot's MJCF.")
    if keys.max_command is not None and len(keys.max_command) != 3:
        raise InputError(f"task.kwargs.max_command={keys.max_command}: must be [vx,vy,yaw].")
    commands = (keys.terms or {}).get("commands")
    if keys.max_command and isinstance(commands, dict) and "largest" in commands:
        raise InputError("task.kwargs.max_command is terms.commands.largest: give only one.")
    kinds_of(keys.terrain)
    return keys
