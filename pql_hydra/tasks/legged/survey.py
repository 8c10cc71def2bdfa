"""Finds the robot in a user's model: its root, feet, default pose and motors."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Iterable, Mapping

import mujoco
import numpy as np

from pql_hydra.errors import InputError

JOINT = mujoco.mjtJoint
LISTED = 24  # names in a message


@dataclass
class Motor:
    """One actuated joint, in the joint's own units."""

    joint: str
    effort: float  # which may be infinite
    stiffness: float | None = None  # None where the model gives a torque, or nothing
    damping: float = 0.0


def listing(names: Iterable[str]) -> str:
    unique = [name for name in dict.fromkeys(names) if name and not name.startswith("_")]
    return (", ".join(unique[:LISTED]) or "none") + ", ..." * (len(unique) > LISTED)


def matching(key: str, pattern: Any, *groups: Mapping[Any, str]) -> list[Any]:
    """The entries whose names match whole, in the first group that has any. Failing that, the same
    for names that contain a match."""
    try:
        expression = re.compile(str(pattern))
    except re.error as error:
        raise InputError(f"{key}={pattern} is not a regular expression: {error}.") from None
    for match in (expression.fullmatch, expression.search):
        for group in groups:
            if found := [entry for entry, name in group.items() if match(name)]:
                return found
    return []


def free_bodies(model: Any) -> list[int]:
    roots = [int(x) for x in model.jnt_bodyid[model.jnt_type == JOINT.mjJNT_FREE.value]]
    if not roots:
        tops = (model.body(i).name for i in range(1, model.nbody) if not model.body_parentid[i])
        raise InputError(
            "The model has no free joint, so the robot is fixed in place. Add <freejoint/> to its "
            f"base. Its top bodies: {listing(tops)}."
        )
    return roots


def solid_geoms(model: Any, root: int) -> list[int]:
    """The robot's geoms that can touch a floor."""
    static = model.body_weldid[model.geom_bodyid] == 0
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    for one, other in zip(model.pair_geom1, model.pair_geom2):
        solid[[one, other]] |= static[one] or static[other]
    return np.flatnonzero(solid & (model.body_rootid[model.geom_bodyid] == root)).tolist()


def default_pose(model: Any, root: int, angles: Any) -> np.ndarray:
    """`qpos` of the first keyframe, or else of the model as written, with `angles` put in."""
    qpos = (model.key_qpos[0] if model.nkey else model.qpos0).copy()
    joints = {j: model.joint(j).name for j in simple_joints(model, root)}
    if not isinstance(angles, (Mapping, type(None))):
        raise InputError(f"task.kwargs.pose={angles}: write it as {{thigh:0.9,calf:-1.8}}.")
    for j in joints:
        if model.jnt_limited[j]:
            qpos[model.jnt_qposadr[j]] = qpos[model.jnt_qposadr[j]].clip(*model.jnt_range[j])
    for pattern, angle in (angles or {}).items():
        key, found = f"task.kwargs.pose.{pattern}", matching("task.kwargs.pose", pattern, joints)
        if not found:
            raise InputError(f"{key} matches no joint. The joints: {listing(joints.values())}.")
        for j in found:
            low, high = model.jnt_range[j] if model.jnt_limited[j] else (-1e3, 1e3)
            if not isinstance(angle, (int, float)) or not low <= angle <= high:
                raise InputError(
                    f"{key}={angle}: {joints[j]} goes from {low:.3g} to {high:.3g}, in radians."
                )
            qpos[model.jnt_qposadr[j]] = angle
    return qpos


def simple_joints(model: Any, root: int) -> list[int]:
    simple = np.isin(model.jnt_type, [JOINT.mjJNT_HINGE.value, JOINT.mjJNT_SLIDE.value])
    return np.flatnonzero(simple & (model.body_rootid[model.jnt_bodyid] == root)).tolist()


def lowest_points(model: Any, qpos: np.ndarray, geoms: Iterable[int]) -> dict[int, float]:
    """The height of each geom's underside, lowest first."""
    data, lows = mujoco.MjData(model), {}
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    for geom in geoms:
        up, size = data.geom_xmat[geom][6:], model.geom_size[geom]
        kind = mujoco.mjtGeom(model.geom_type[geom]).name.partition("_")[2]
        if kind in ("MESH", "SDF"):
            mesh = model.geom_dataid[geom]
            start = model.mesh_vertadr[mesh]
            depth = -(model.mesh_vert[start : start + model.mesh_vertnum[mesh]] @ up).min()
        else:
            depth = {
                "SPHERE": size[0],
                "CAPSULE": size[0] + size[1] * abs(up[2]),
                "CYLINDER": size[0] * np.hypot(*up[:2]) + size[1] * abs(up[2]),
                "ELLIPSOID": np.linalg.norm(size * up),
            }.get(kind, size @ abs(up))
        lows[geom] = float(data.geom_xpos[geom, 2] - depth)
    return dict(sorted(lows.items(), key=lambda item: item[1]))


def find_feet(model: Any, lows: Mapping[int, float], pattern: Any) -> list[list[int]]:
    """The geoms of each foot, lowest first. A foot is what matches on one body."""
    geoms = {geom: model.geom(geom).name for geom in lows}
    bodies = {geom: model.body(model.geom_bodyid[geom]).name for geom in lows}
    if isinstance(pattern, (list, tuple)):
        pattern = "|".join(map(str, pattern))
    named = [{k: x for k, x in g.items() if not x.startswith("_")} for g in (geoms, bodies)]
    found = matching("task.kwargs.feet", pattern, *named) if pattern else []
    if not found:
        problem = f"={pattern} matches no geom or body that can touch the floor"
        raise InputError(
            f"task.kwargs.feet{problem if pattern else ' must name the feet'}. Lowest first, the "
            f"geoms are: {listing(geoms.values())}. The bodies: {listing(bodies.values())}."
        )
    on_body = {geom: int(model.geom_bodyid[geom]) for geom in found}
    return [[x for x in found if on_body[x] == body] for body in sorted(set(on_body.values()))]


def find_motors(model: Any, root: int) -> list[Motor]:
    """In the order of the actuators. A model with none gets a motor on every joint."""
    joints, motors = simple_joints(model, root), {}
    for index in range(len(model.actuator_trntype)):
        name, joint = (
            model.actuator(index).name or f"number {index}",
            model.actuator_trnid[index, 0],
        )
        gain, bias = model.actuator_gainprm[index, 0], model.actuator_biasprm[index]
        on_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT.value
        if on_joint and model.body_rootid[model.jnt_bodyid[joint]] != root:
            continue
        is_torque = model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_NONE.value
        fixed_gain = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED.value
        if not (on_joint and joint in joints and fixed_gain and (is_torque or bias[1] < 0)):
            raise InputError(
                f"The actuator {name} is not a <position> or a <motor> on a hinge or slide joint, "
                "and task=Velocity drives only those."
            )
        if joint in motors:
            raise InputError(f"The joint {model.joint(joint).name} has two actuators. Keep one.")
        gear, effort = abs(model.actuator_gear[index, 0]), np.inf
        if model.actuator_forcelimited[index]:
            effort = abs(model.actuator_forcerange[index]).max()
        if is_torque and model.actuator_ctrllimited[index]:
            effort = min(effort, abs(gain * model.actuator_ctrlrange[index]).max())
        gains = () if is_torque else (-bias[1] * gear**2, -bias[2] * gear**2)
        motors[joint] = Motor(model.joint(joint).name, gear * effort, *gains)
    motors = motors or {joint: Motor(model.joint(joint).name, np.inf) for joint in joints}
    if not motors:
        raise InputError("The robot has no hinge or slide joint to move.")
    for joint, motor in motors.items():
        if model.jnt_actfrclimited[joint]:
            motor.effort = min(motor.effort, abs(model.jnt_actfrcrange[joint]).max())
    return list(motors.values())
