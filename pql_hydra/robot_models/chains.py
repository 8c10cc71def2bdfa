"""Closes linkages and coupled joints, which MuJoCo writes as equality constraints."""

from __future__ import annotations

from typing import Any, Sequence

import mujoco
import numpy as np

TOLERANCE = 1e-4  # metres or radians
ITERATIONS = 60
LARGEST_STEP = 0.3  # radians, so that a linkage does not jump to its other solution
HELD_WEIGHT = 1e-3  # a held joint moves only where no other can


def close(model: Any, data: Any, held: Sequence[int]) -> float:
    """Moves `data.qpos` until the constraints hold, by Newton's method. The free joint stays, as do
    the joints `held` where they can. Returns the largest gap that is left."""
    weights = np.ones(model.nv)
    weights[model.jnt_dofadr[list(held)]] = HELD_WEIGHT
    weights[model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_FREE.value] = 0
    for _ in range(ITERATIONS):
        gaps, jacobian = constraints(model, data)
        if abs(gaps).max(initial=0) < 0.01 * TOLERANCE:
            break
        step = weights * np.linalg.lstsq(jacobian * weights, -gaps, rcond=1e-7)[0]
        step *= LARGEST_STEP / max(abs(step).max(), LARGEST_STEP)
        mujoco.mj_integratePos(model, data.qpos, step, 1)
    return float(abs(constraints(model, data)[0]).max(initial=0))


def chained_joints(model: Any, data: Any) -> set[int]:
    """The joints that take part in a constraint."""
    involved = abs(constraints(model, data)[1]).max(0, initial=0) > 1e-9
    joints = model.dof_jntid[involved]
    return set(joints[model.jnt_type[joints] != mujoco.mjtJoint.mjJNT_FREE.value].tolist())


def constraints(model: Any, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """The equality constraints' gaps, [ne], and their Jacobian, [ne, nv]."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_tendon(model, data)
    mujoco.mj_makeConstraint(model, data)
    jacobian = np.zeros((data.ne, model.nv))
    for row in range(data.ne):
        mujoco.mj_mulJacTVec(model, data, jacobian[row], np.eye(1, data.nefc, row)[0])
    return data.efc_pos[: data.ne].copy(), jacobian
