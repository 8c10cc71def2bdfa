"""Reads a model's actuators, in their joints' own units."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models import survey

DYNAMICS = mujoco.mjtDyn
LAGS = (DYNAMICS.mjDYN_FILTER.value, DYNAMICS.mjDYN_FILTEREXACT.value)


@dataclass
class Motor:
    joint: str
    label: str = ""  # of its actuator, for messages
    effort: float = np.inf
    stiffness: float | None = None  # None where the model gives a torque, or nothing
    damping: float = 0.0
    inertia: float = 0.0  # that it meets at the joint
    rotor_armature: float = 0.0
    rotor_damping: np.ndarray = field(default_factory=lambda: np.zeros(3))  # a polynomial's terms
    timing: dict[str, Any] = field(default_factory=dict)  # an MjsActuator's, for a lag or a delay
    lost: list[str] = field(default_factory=list)  # what a servo of ours does not keep


def find_motors(model: Any, root: int, revision: int) -> list[Motor]:
    """In the order of the actuators. A model with none gets one on each joint that follows no
    other."""
    joints, motors = survey.simple_joints(model, root), {}
    for index, (joint, _) in enumerate(model.actuator_trnid.tolist()):
        on_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT.value
        if on_joint and model.body_rootid[model.jnt_bodyid[joint]] != root:
            continue
        label = model.actuator(index).name or f"number {index}"
        if not (on_joint and joint in joints and _is_usable(model, index, revision)):
            raise unusable(label)
        if joint in motors:
            raise InputError(f"The joint {model.joint(joint).name} has two actuators. Keep one.")
        motors[joint] = _motor(model, index, label)
    if not motors:
        coupling = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & model.eq_active0.astype(bool)
        followers = model.eq_obj1id[coupling].tolist() if revision > 1 else []
        motors = {j: Motor(model.joint(j).name) for j in joints if j not in followers}
    if not motors:
        raise InputError("The robot has no hinge or slide joint to move.")
    for joint, motor in motors.items():
        motor.inertia = 1 / max(model.dof_invweight0[model.jnt_dofadr[joint]], 1e-9)
        if model.jnt_actfrclimited[joint]:
            motor.effort = min(motor.effort, abs(model.jnt_actfrcrange[joint]).max())
    return list(motors.values())


def unusable(label: str) -> InputError:
    return InputError(
        f"The actuator {label} is not a <position> or a <motor> on a hinge or slide joint, or a "
        "<velocity> on a wheel, and the task drives only those."
    )


def _is_torque(model: Any, index: int) -> bool:
    return bool(model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_NONE.value)


def _is_usable(model: Any, index: int, revision: int) -> bool:
    _, spring, damper = model.actuator_biasprm[index, :3]
    fixed_gain = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED.value
    plain = revision == 1 or model.actuator_dyntype[index] in (DYNAMICS.mjDYN_NONE.value, *LAGS)
    is_servo = spring < 0 or (spring == 0 and damper < 0)
    return bool(fixed_gain and plain and (_is_torque(model, index) or is_servo))


def _motor(model: Any, index: int, label: str) -> Motor:
    motor = Motor(model.joint(model.actuator_trnid[index, 0]).name, label)
    gain, bias = model.actuator_gainprm[index, 0], model.actuator_biasprm[index]
    gear, ranges = abs(model.actuator_gear[index, 0]), []
    control = model.actuator_ctrladr[index]
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    if _is_torque(model, index):
        if model.actuator_ctrllimited[control]:
            ranges.append(gain * model.actuator_ctrlrange[control])
    else:
        motor.stiffness, motor.damping = -bias[1] * gear**2, -bias[2] * gear**2
        if model.actuator_ctrllimited[control]:
            motor.lost.append("The control range, as targets are not clipped")
    motor.effort = gear * min((abs(x).max() for x in ranges), default=np.inf)
    if any(not np.isclose(-low, high) for low, high in ranges):
        motor.lost.append("The weaker side of a lopsided force range")

    motor.rotor_armature = gear**2 * model.actuator_armature[index]
    damping = np.r_[model.actuator_damping[index], model.actuator_dampingpoly[index]]
    motor.rotor_damping = gear**2 * damping
    if model.actuator_dyntype[index] in LAGS:
        motor.timing.update(
            dyntype=DYNAMICS(model.actuator_dyntype[index]),
            dynprm=model.actuator_dynprm[index].copy(),
            actearly=bool(model.actuator_actearly[index]),
        )
    if model.actuator_delay[index]:
        samples, interpolation = model.actuator_history[index].tolist()
        motor.timing.update(
            delay=model.actuator_delay[index], nsample=samples, interp=interpolation
        )
    if motor.timing and motor.stiffness is None:
        motor.lost.append("A lag or delay of the torque, which now applies to the target")
    return motor
