"""A task of terms that drives a `Robot`."""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Mapping, Optional

from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.robot_models.keys import per_joint
from pql_hydra.robot_models.patterns import by_joint
from pql_hydra.settings import Settings, real
from pql_hydra.tasks.base import Physics
from pql_hydra.tasks.robot import events, observations
from pql_hydra.tasks.robot.robot import Robot
from pql_hydra.tasks.term_task import TermTask
from pql_hydra.tasks.terms import Event, Observation, Term


class ActionKeys(Settings):
    action_scale: Annotated[Any, per_joint(real(0, 1000, above=True))] = None
    action_limit: Optional[Annotated[float, real(0, 1000, above=True)]] = None


def attribute_of(owner: Callable[[Any], Any], name: str) -> Any:
    """A task's short name for the attribute `name` of `owner(task)`."""

    def get(task: Any) -> Any:
        return getattr(owner(task), name)

    def set(task: Any, value: Any) -> None:
        setattr(owner(task), name, value)

    return property(get, set)


def _servos(task: RobotTask) -> Any:
    return task.robot.servos


class RobotTask(TermTask):
    """Each action drives one joint, through the servos' delay. The base may be fixed."""

    action_limit = 1.0
    varied_fields: ClassVar[tuple[str, ...]] = (*events.VARIED, "pair_friction")
    terms: ClassVar[Mapping[str, Term]] = {
        "joint_angles": Observation(observations.joint_angles, noise=0.01),
        "joint_speeds": Observation(observations.joint_speeds, noise=0.1),
        "action": Observation(observations.action),
        "start_pose": Event(events.StartPose, at="reset"),
        "friction": Event(events.friction, at="start"),
        "masses": Event(events.masses, at="start", payload_range=(0.0, 0.05)),
        "gains": Event(events.gains, at="start"),
        "delay": Event(events.delay, at="reset"),
    }

    joint_names = attribute_of(_servos, "names")
    joint_angles = attribute_of(_servos, "angles")
    joint_speeds = attribute_of(_servos, "speeds")
    default_pose = attribute_of(_servos, "default_pose")
    action_scale = attribute_of(_servos, "scale")
    mass = attribute_of(lambda task: task.robot, "mass")

    def __init__(
        self, physics: Physics, terms: Mapping[str, Any] | None = None, **action_keys: Any
    ) -> None:
        self._action_keys = ActionKeys.parse(action_keys, prefix="task.kwargs.")
        super().__init__(physics, terms)

    def make_robot(self) -> Robot:
        return Robot(self)

    def _before_terms(self) -> None:
        self.robot = self.make_robot()
        servos, keys = self.robot.servos, self._action_keys
        names = [*servos.names, *servos.held_names]  # a table outlasts a change of `joints`
        scales = by_joint("task.kwargs.action_scale", keys.action_scale, names)
        defaults = zip(servos.names, servos.scale.tolist())
        servos.scale = self.tensor([scales.get(name, default) for name, default in defaults])
        servos.limit = self.action_limit = keys.action_limit or self.action_limit
        self.action_low = [-servos.limit] * servos.count
        self.action_high = [servos.limit] * servos.count

    def state_owners(self) -> dict[str, Any]:
        return {**super().state_owners(), "servos": self.robot.servos}

    def targets(self, action: Tensor) -> Tensor:
        """The physics' controls."""
        return self.robot.servos.controls(action)

    def act(self, action: Tensor) -> None:
        self.physics.step(self.targets(action))
        self.robot.servos.unwind_wheels()

    def clear(self, mask: Tensor) -> None:
        super().clear(mask)
        self.robot.servos.clear(mask)

    def deployment_facts(self) -> dict[str, Any]:
        return {**super().deployment_facts(), **self.robot.deployment_facts()}
