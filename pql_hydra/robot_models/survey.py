"""Finds the robot in a compiled model, and measures it."""

from __future__ import annotations

from typing import Any, Iterable

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models.patterns import listing

FREE, HINGE, SLIDE = (
    getattr(mujoco.mjtJoint, f"mjJNT_{x}").value for x in ("FREE", "HINGE", "SLIDE")
)
ROOT = 1  # the robot's body with the free joint, once all else has been removed


def find_root(model: Any) -> int:
    """The body of the largest tree on a free joint."""
    roots = model.jnt_bodyid[model.jnt_type == FREE].tolist()
    if not roots:
        tops = (model.body(i).name for i in range(1, model.nbody) if not model.body_parentid[i])
        raise InputError(
            "The model has no free joint, so the robot is fixed in place. Add <freejoint/> to its "
            f"base or, in a URDF, remove the joint to the world. Its top bodies: {listing(tops)}."
        )
    return max(roots, key=lambda body: (model.body_rootid == body).sum())


def solid_geoms(model: Any, root: int) -> list[str]:
    """The robot's geoms that can touch a floor."""
    static = model.body_weldid[model.geom_bodyid] == 0
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    for one, other in zip(model.pair_geom1, model.pair_geom2):
        solid[[one, other]] |= static[one] or static[other]
    geoms = np.flatnonzero(solid & (model.body_rootid[model.geom_bodyid] == root))
    if not len(geoms):
        raise InputError("The robot has no collision shapes, so it has nothing to stand on.")
    return [model.geom(geom).name for geom in geoms]


def simple_joints(model: Any, root: int = ROOT) -> list[int]:
    simple = np.isin(model.jnt_type, [HINGE, SLIDE])
    return np.flatnonzero(simple & (model.body_rootid[model.jnt_bodyid] == root)).tolist()


def bodies_down_to(model: Any, body: int) -> list[int]:
    """From the root to `body`."""
    path = []
    while body:
        path.append(int(body))
        body = model.body_parentid[body]
    return path[::-1]


def posed(model: Any, qpos: np.ndarray) -> Any:
    """An MjData with the bodies, geoms and centres of mass in place."""
    data = mujoco.MjData(model)
    place(model, data, qpos)
    return data


def place(model: Any, data: Any, qpos: np.ndarray) -> None:
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)


def lowest_points(model: Any, data: Any, geoms: Iterable[int]) -> dict[int, float]:
    """The height of each geom's underside, lowest first."""
    lows = {}
    for geom in geoms:
        up, size = data.geom_xmat[geom][6:], model.geom_size[geom]
        kind = shape_name(model.geom_type[geom])
        if kind in ("mesh", "sdf"):
            depth = -(mesh_vertices(model, geom) @ up).min()
        else:
            depth = {
                "sphere": size[0],
                "capsule": size[0] + size[1] * abs(up[2]),
                "cylinder": size[0] * np.hypot(*up[:2]) + size[1] * abs(up[2]),
                "ellipsoid": np.linalg.norm(size * up),
            }.get(kind, size @ abs(up))
        lows[geom] = float(data.geom_xpos[geom, 2] - depth)
    return dict(sorted(lows.items(), key=lambda item: item[1]))


def mesh_vertices(model: Any, geom: int) -> np.ndarray:
    mesh = model.geom_dataid[geom]
    start = model.mesh_vertadr[mesh]
    return model.mesh_vert[start : start + model.mesh_vertnum[mesh]]


def shape_name(geom_type: int) -> str:
    return str(mujoco.mjtGeom(geom_type).name.partition("_")[2].lower())
