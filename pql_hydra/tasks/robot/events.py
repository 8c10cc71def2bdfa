"""Events for any robot. Ranges are drawn from uniformly."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, Tuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.errors import InputError, suggest
from pql_hydra.tasks.robot.servos import ACTION_HISTORY
from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.robot.task import RobotTask

Range = Tuple[float, float]
Friction = Annotated[float, Field(ge=0.01, le=100)]
Factor = Annotated[float, Field(ge=0.01, le=10, description="times the model's value")]
Payload = Annotated[float, Field(ge=0, le=10, description="times the robot's mass")]
Seconds = Annotated[float, Field(ge=0, description="in seconds")]
Angle = Annotated[float, Field(ge=-3.1416, le=3.1416, description="in radians")]
Body = Annotated[str, Field(description="a body's name")]
VARIED = (
    "geom_friction",
    "body_mass",
    "body_inertia",
    "body_ipos",
    "actuator_gainprm",
    "actuator_biasprm",
)


def start_only(event: Any) -> Any:
    """It takes no notice of `mask`."""
    event.start_only = True
    return event


def nominal(task: RobotTask, field: str) -> Tensor:
    """The model's own values of `field`, for each environment."""
    return torch.stack([task.tensor(getattr(task.physics.model, field))] * task.num_envs)


def _drawn(task: RobotTask, name: str, range: Range, least: float, *shape: int) -> Tensor:
    if range[0] < least:
        raise InputError(f"The range of {name}, {list(range)}, must not go below {least:g}.")
    return task.uniform(*range, *shape)


@start_only
def friction(
    task: RobotTask, mask: Tensor, range: Tuple[Friction, Friction] = (0.4, 1.25)
) -> Tensor:
    """Of a legged robot's ground. In any other model, of every contact."""
    model = task.physics.model
    values, drawn = nominal(task, "geom_friction"), _drawn(task, "friction", range, 0.01)
    if task.robot.layout:
        values[:, model.geom("_ground").id, 0] = drawn
    else:
        values[..., 0] = drawn[:, None]
        if model.npair:
            pairs = nominal(task, "pair_friction")
            pairs[..., :2] = drawn[:, None, None]
            task.physics.vary("pair_friction", pairs)
    task.physics.vary("geom_friction", values)
    return drawn


@start_only
def masses(
    task: RobotTask,
    mask: Tensor,
    range: Tuple[Factor, Factor] = (0.9, 1.1),
    payload_range: Tuple[Payload, Payload] = (0.0, 0.2),
    payload_body: Body = "",
) -> Tensor:
    """Scales each link, and adds a share of the robot's mass to its trunk, to the end of an arm,
    or to `payload_body`. Returns the new mass over the model's."""
    robot, mass = task.robot, nominal(task, "body_mass")
    own = task.tensor(robot.is_own_body).bool()
    factor = _drawn(task, "masses", range, 0.01, mass.shape[1]).masked_fill(~own, 1.0)
    inertia = factor[..., None] * nominal(task, "body_inertia")
    mass *= factor
    carrier = _body(robot.model, payload_body) if payload_body else robot.carrier
    mass[:, carrier] += robot.mass * _drawn(task, "the payload", payload_range, 0)
    task.physics.vary("body_inertia", inertia)
    task.physics.vary("body_mass", mass)
    return (mass * own).sum(1) / robot.mass


def _body(model: Any, name: str) -> int:
    names = [model.body(index).name for index in range(model.nbody)]
    if name not in names[1:]:
        hint = suggest(str(name), filter(None, names[1:]))
        raise InputError(f"payload_body={name}: the model has no such body. {hint}")
    return names.index(name)


@start_only
def gains(task: RobotTask, mask: Tensor, range: Tuple[Factor, Factor] = (0.85, 1.15)) -> Tensor:
    """Scales each servo's stiffness and its damping, or a motor's strength. Returns the mean factor
    of stiffness."""
    gain, bias = nominal(task, "actuator_gainprm"), nominal(task, "actuator_biasprm")
    factors = _drawn(task, "gains", range, 0.01, gain.shape[1], 2)
    by_damping = task.tensor(task.robot.servos.modes == "velocity").bool()
    gain[..., 0] *= torch.where(by_damping, factors[..., 1], factors[..., 0])
    bias[..., 0] *= factors[..., 0]
    bias[..., 1:3] *= factors
    task.physics.vary("actuator_gainprm", gain)
    task.physics.vary("actuator_biasprm", bias)
    return factors[..., 0].mean(1)


def delay(task: RobotTask, mask: Tensor, range: Tuple[Seconds, Seconds] = (0.0, 0.02)) -> Tensor:
    """Seconds before an action reaches the servos."""
    if range[1] > (most := (ACTION_HISTORY - 1) * task.dt) + 1e-9:
        raise InputError(f"The range of delay, {list(range)}, must not go above {most:g} s.")
    servos = task.robot.servos
    servos.delay = torch.where(mask, _drawn(task, "delay", range, 0), servos.delay)
    return servos.delay


class StartPose(TermState):
    """Adds to the angle of each driven joint. With a linkage or coupled joints, an episode starts
    from one of many such poses in which the other joints have been solved."""

    def __init__(self, task: RobotTask, settings: Mapping[str, Any]) -> None:
        robot = task.robot
        self.has_chains = robot.layout.has_chains if robot.layout else robot.model.neq > 0
        if self.has_chains:
            from pql_hydra.tasks.robot.closed_poses import closed_poses

            columns, poses = closed_poses(robot, settings["range"], np.random.default_rng(0))
            self.columns, self.poses = task.tensor(columns).long(), task.tensor(poses)

    def __call__(
        self, task: RobotTask, mask: Tensor, range: Tuple[Angle, Angle] = (-0.1, 0.1)
    ) -> None:
        servos, qpos = task.robot.servos, task.physics.qpos
        if self.has_chains:
            columns, count = self.columns, len(self.poses)
            moved = self.poses[task.uniform(0, count).long().clamp(max=count - 1)]
        else:
            columns = servos.angle_at
            moved = servos.angles + task.uniform(*range, servos.count)
            moved = moved.clamp(servos.low, servos.high)
        qpos.index_copy_(1, columns, torch.where(mask[:, None], moved, qpos[:, columns]))
