"""Events and curricula of legged tasks. Ranges are drawn from uniformly."""

from __future__ import annotations

from typing import Any, Tuple

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.errors import InputError
from pql_hydra.tasks.legged.robot import REMEMBERED, LeggedTask
from pql_hydra.tasks.legged.terrain import LEVELS

Range = Tuple[float, float]
Friction = Annotated[float, Field(ge=0.01, le=100)]
Factor = Annotated[float, Field(ge=0.01, le=10, description="times the model's value")]
Payload = Annotated[float, Field(ge=0, le=10, description="times the robot's mass")]
Shift = Annotated[float, Field(ge=-2, le=2, description="times the standing height")]
Seconds = Annotated[float, Field(ge=0, description="in seconds")]
Push = Annotated[float, Field(ge=-100, le=100, description="in m/s")]
Angle = Annotated[float, Field(ge=-3.1416, le=3.1416, description="in radians")]
Speed = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(ge=0, le=1, description="a share, not a percentage")]
Level = Annotated[int, Field(ge=-1, lt=LEVELS)]
VARIED = (
    *("geom_friction", "body_mass", "body_inertia", "body_ipos"),
    *("actuator_gainprm", "actuator_biasprm"),
)
BASE = 1  # the body's number


def _start_only(event: Any) -> Any:
    """It takes no notice of `mask`."""
    event.start_only = True
    return event


def _drawn(task: LeggedTask, name: str, range: Range, least: float, *shape: int) -> Tensor:
    if range[0] < least:
        raise InputError(f"The range of {name}, {list(range)}, must not go below {least:g}.")
    return task.uniform(*range, *shape)


def _nominal(task: LeggedTask, field: str) -> Tensor:
    return torch.stack([task.tensor(getattr(task.physics.model, field))] * task.num_envs)


@_start_only
def friction(
    task: LeggedTask, mask: Tensor, range: Tuple[Friction, Friction] = (0.4, 1.25)
) -> Tensor:
    """Of the ground."""
    values, drawn = _nominal(task, "geom_friction"), _drawn(task, "friction", range, 0.01)
    values[:, task.physics.model.geom("_ground").id, 0] = drawn
    task.physics.vary("geom_friction", values)
    return drawn


@_start_only
def masses(
    task: LeggedTask,
    mask: Tensor,
    range: Tuple[Factor, Factor] = (0.9, 1.1),
    payload_range: Tuple[Payload, Payload] = (0.0, 0.2),
) -> Tensor:
    """Scales each link, and adds a share of the robot's mass to its base. Returns the new mass
    over the model's."""
    mass = _nominal(task, "body_mass")
    factor = _drawn(task, "masses", range, 0.01, mass.shape[1])
    inertia = factor[..., None] * _nominal(task, "body_inertia")
    mass *= factor
    mass[:, BASE] += task.mass * _drawn(task, "the payload", payload_range, 0)
    task.physics.vary("body_inertia", inertia)
    task.physics.vary("body_mass", mass)
    return mass.sum(1) / task.mass


@_start_only
def centre_of_mass(
    task: LeggedTask, mask: Tensor, range: Tuple[Shift, Shift] = (-0.1, 0.1)
) -> Tensor:
    """Moves the base's along each axis, in heights of the robot. Returns the metres moved."""
    values, shift = _nominal(task, "body_ipos"), task.height * task.uniform(*range, 3)
    values[:, BASE] += shift
    task.physics.vary("body_ipos", values)
    return shift.norm(dim=1)


@_start_only
def gains(task: LeggedTask, mask: Tensor, range: Tuple[Factor, Factor] = (0.85, 1.15)) -> Tensor:
    """Scales each servo's stiffness and its damping. Returns the mean factor of stiffness."""
    gain, bias = _nominal(task, "actuator_gainprm"), _nominal(task, "actuator_biasprm")
    factors = _drawn(task, "gains", range, 0.01, gain.shape[1], 2)
    gain[..., 0] *= factors[..., 0]
    bias[..., 1:3] *= factors
    task.physics.vary("actuator_gainprm", gain)
    task.physics.vary("actuator_biasprm", bias)
    return factors[..., 0].mean(1)


def delay(task: LeggedTask, mask: Tensor, range: Tuple[Seconds, Seconds] = (0.0, 0.02)) -> Tensor:
    """Seconds before an action reaches the servos."""
    if range[1] > (most := (REMEMBERED - 1) * task.dt) + 1e-9:
        raise InputError(f"The range of delay, {list(range)}, must not go above {most:g} s.")
    task.delay = torch.where(mask, _drawn(task, "delay", range, 0), task.delay)
    return task.delay


def push(task: LeggedTask, mask: Tensor, range: Tuple[Push, Push] = (-0.6, 0.6)) -> Tensor:
    """Adds to the base's velocity along x and y, in m/s."""
    task.physics.qvel[:, :2] += mask[:, None] * task.uniform(*range, 2)
    return mask


def start_pose(task: LeggedTask, mask: Tensor, range: Tuple[Angle, Angle] = (-0.1, 0.1)) -> None:
    """Adds to each joint's angle."""
    angles = task.joint_angles
    moved = angles + task.uniform(*range, angles.shape[1])
    moved = torch.where(mask[:, None], moved.clamp(task.joint_low, task.joint_high), angles)
    task.physics.qpos.index_copy_(1, task._angle_at, moved)


def commands(
    task: LeggedTask,
    mask: Tensor,
    largest: Tuple[Speed, Speed, Speed] = (1.0, 0.5, 1.0),
    standing_share: Share = 0.1,
) -> None:
    drawn = torch.stack([task.uniform(-abs(top), abs(top)) for top in largest], 1)
    drawn = drawn * (task.uniform(0, 1, 1) >= standing_share)
    task.command = torch.where(mask[:, None], drawn, task.command)


def terrain_level(
    task: LeggedTask, mask: Tensor, up: Share = 0.7, down: Share = 0.4, evaluated: Level = -1
) -> Tensor:
    """A world that has covered the share `up` of its commanded distance goes up a level, and one
    that fell, or covered less than `down`, goes down. Evaluation is on the level `evaluated`, or
    on all in equal shares."""
    if evaluated not in range(-1, LEVELS):
        raise InputError(f"The terrain's levels are 0 to {LEVELS - 1}, not {evaluated}.")
    if task.run_info.evaluating:
        spread = (LEVELS // 2 + task._world) % LEVELS  # so that a video shows a middling one
        task.level = spread if evaluated < 0 else torch.full_like(task.level, int(evaluated))
        return task.level
    covered, commanded = task.travel.unbind(1)
    worse = task.terminated | (covered < down * commanded)
    # Half a tile, or it may never have left the platform that it starts on.
    better = ~worse & (covered > up * commanded) & (covered > 8 * task.height)
    task.level = (task.level + mask * (better.long() - worse.long())).clamp(0, LEVELS - 1)
    return task.level
