"""Joints' speed limits, which MuJoCo does not enforce.

After each substep, a joint loses the speed that is over its limit, and the motion that this made.
A floating base takes up the momentum. Otherwise a motor that pushes at its limit would be a
thruster, which a policy could learn to use.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import mujoco
import numpy as np

BASE = 6  # a free joint's degrees of freedom


class SpeedLimits(NamedTuple):
    angle_at: np.ndarray  # [joints]: columns of qpos
    speed_at: np.ndarray  # [joints]: columns of qvel
    limits: np.ndarray  # [joints]
    #: Where the mass matrix `M` has the base's columns: [6, 6] for its own rows, and [joints, 6]
    #: for the joints'. Both are empty if the base is fixed.
    base_inertia_at: np.ndarray
    coupling_at: np.ndarray

    @classmethod
    def of(cls, model: Any, joints: Any, limits: Any) -> SpeedLimits:
        """`joints` are of one tree. If that floats, it is the model's first."""
        speed_at = model.jnt_dofadr[joints]
        own = coupling = np.zeros((0, BASE), int)
        is_first = not model.dof_treeid[speed_at].any()
        if is_first and model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE.value:
            # `M` is the lower triangle. A row holds a joint's ancestors, from the root down.
            rows, columns = np.indices((BASE, BASE))
            own = model.M_rowadr[np.maximum(rows, columns)] + np.minimum(rows, columns)
            coupling = model.M_rowadr[speed_at, None] + np.arange(BASE)
        return cls(model.jnt_qposadr[joints], speed_at, np.asarray(limits), own, coupling)
