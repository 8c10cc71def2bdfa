"""Puts a servo on each driven joint: for position, or for velocity on a wheel."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models.building import add_servo
from pql_hydra.robot_models.keys import ModelKeys
from pql_hydra.robot_models.motors import Motor, unusable
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import by_joint, joints_matching, listing

SATURATING_ERROR = 0.6  # radians, at which a servo that we size reaches its motor's limit
DAMPING_SECONDS = 0.025  # such a servo's damping, over its stiffness
BIPED_DAMPING_SECONDS = 0.064  # with less, a biped falls more often
ROLLING_SECONDS = 0.05  # the time constant with which wheels that we size bring the robot to speed


def in_policy_order(
    motors: Sequence[Motor], patterns: Sequence[str] | None
) -> tuple[list[Motor], int]:
    """Those that `task.kwargs.joints` names and then the others, and how many it names."""
    by_name = {motor.joint: motor for motor in motors}
    if patterns is None:
        return list(motors), len(motors)
    if not patterns:
        raise InputError(f"task.kwargs.joints names no joint. It can name: {listing(by_name)}.")
    named = [x for p in patterns for x in joints_matching("task.kwargs.joints", p, [*by_name])]
    return [by_name[name] for name in dict.fromkeys([*named, *by_name])], len(set(named))


def size_gains(
    motors: Sequence[Motor], wheels: Mapping[str, float], mass: float, height: float, is_biped: bool
) -> list[Note]:
    """Gives gains, and a limit, to the motors that the model leaves without."""
    weight_moment, sized, unlimited = mass * 9.81 * height, [], []
    damping_seconds = BIPED_DAMPING_SECONDS if is_biped else DAMPING_SECONDS
    for motor in motors:
        is_velocity_servo = motor.stiffness == 0
        if is_velocity_servo and motor.joint not in wheels:
            raise unusable(motor.label)
        if motor.stiffness is None and not 0 < motor.effort < np.inf:
            motor.effort = weight_moment
            unlimited.append(motor.joint)
        if motor.joint in wheels and not is_velocity_servo:
            motor.stiffness = 0.0
            motor.damping = mass * wheels[motor.joint] ** 2 / len(wheels) / ROLLING_SECONDS
        elif motor.stiffness is None:
            motor.stiffness = min(weight_moment, motor.effort / SATURATING_ERROR)
            motor.damping = damping_seconds * motor.stiffness
            sized.append(motor.joint)
    found = {
        "Servo gains from the robot's weight and torque limits, unless keys give them": sized,
        f"Weight times height, {weight_moment:.3g}, as the default torque limit": unlimited,
        "Velocity servos for wheels": [x.joint for x in motors if x.joint in wheels],
    }
    return [Note("derived", f"{text}: {_some(x, motors)}.") for text, x in found.items() if x]


def apply_keys(spec: Any, motors: Sequence[Motor], keys: ModelKeys) -> None:
    names = [motor.joint for motor in motors]
    with_spring = [motor.joint for motor in motors if motor.stiffness]
    stiffness = by_joint("task.kwargs.stiffness", keys.stiffness, with_spring)
    damping = by_joint("task.kwargs.damping", keys.damping, names)
    limits = by_joint("task.kwargs.torque_limit", keys.torque_limit, names)
    armature = by_joint("task.kwargs.armature", keys.armature, names)
    for motor in motors:
        name, joint = motor.joint, spec.joint(motor.joint)
        motor.stiffness = stiffness.get(name, motor.stiffness)
        motor.damping = damping.get(name, motor.damping)
        if not motor.stiffness and not motor.damping:
            raise InputError(f"task.kwargs.damping is 0 for {name}, but it is a wheel's only gain.")
        if limits.get(name, motor.effort) != motor.effort:
            motor.effort, joint.actfrclimited = limits[name], mujoco.mjtLimited.mjLIMITED_FALSE
        if name in armature:
            motor.inertia += armature[name] - (joint.armature + motor.rotor_armature)
            joint.armature, motor.rotor_armature = armature[name], 0.0


def add_servos(
    spec: Any, motors: Sequence[Motor], rest: Mapping[str, float], timestep: float, revision: int
) -> tuple[dict[str, float], list[Note]]:
    """`rest` has the default angles. Returns the armature that each joint had to gain."""
    added = {}
    lost: dict[str, list[str]] = {}
    for motor in motors:
        kp, kv, joint = motor.stiffness or 0.0, motor.damping, spec.joint(motor.joint)
        servo = add_servo(
            spec, motor.joint, kp, kv, motor.effort if motor.effort < np.inf else None
        )
        if not kp:
            servo.gainprm[0] = kv
        if revision > 1:
            _keep_dynamics(servo, joint, motor, rest[motor.joint], timestep)
        # A servo's spring is explicit, as is its damping at the limit of effort. Either would
        # shake a light enough link apart.
        lacking = kp * timestep**2 + kv * timestep - motor.inertia
        if lacking > 0:
            joint.armature += lacking
            added[motor.joint] = float(lacking)
        for text in motor.lost:
            lost.setdefault(text, []).append(motor.joint)
    notes = [Note("dropped", f"{text}: {_some(x, motors)}.") for text, x in lost.items()]
    if added:
        text = (
            f"Up to {max(added.values()):.2g} kg m^2 more armature keeps light links stable under "
            f"their servos, and more substeps would need less: {_some([*added], motors)}."
        )
        notes.append(Note("replaced", text))
    return added, notes


def _keep_dynamics(servo: Any, joint: Any, motor: Motor, rest: float, timestep: float) -> None:
    """The servo has a gear of 1, so what the rotor adds goes on the joint."""
    servo.armature, servo.damping, servo.delay, servo.nsample = 0, [0, 0, 0], 0, 0
    servo.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
    joint.armature += motor.rotor_armature
    joint.damping += motor.rotor_damping
    for name, value in motor.timing.items():
        setattr(servo, name, value)
    if servo.delay:  # the file's buffer was sized for its own time step
        servo.nsample = max(servo.nsample, math.ceil(servo.delay / timestep) + 1)
    if motor.timing:  # a reset zeroes the filter and the buffer, so zero must be the default pose
        servo.biasprm[0] = (motor.stiffness or 0.0) * rest


def _some(names: Sequence[str], motors: Sequence[Motor]) -> str:
    return "every joint" if len(names) == len(motors) else listing(names)
