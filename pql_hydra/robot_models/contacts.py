"""Which of a robot's parts can touch each other, and at what cost."""

from __future__ import annotations

import itertools
from typing import Any, Sequence

import mujoco
import numpy as np

from pql_hydra.robot_models import survey
from pql_hydra.robot_models.feet import legs_of
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing

OVERLAP = 1e-4  # metres
HULL_VERTICES = 64
SMALL_ROBOT = 20  # joints. With no collision mesh either, there is little to gain
TOLERANCE = 1e-5  # of the solver, where MuJoCo's is 1e-8
LARGEST_DENSE = 32  # degrees of freedom. Warp turns sparse above this too, and MuJoCo only at 60


def exclude_overlaps(spec: Any, model: Any, qpos: np.ndarray) -> list[Note]:
    """Shapes that overlap in the default pose would push each other apart for ever."""
    data = survey.posed(model, qpos)
    mujoco.mj_collision(model, data)
    geoms = {tuple(sorted(x)) for x in data.contact.geom[data.contact.dist < -OVERLAP].tolist()}
    names = [{model.geom(geom).name for geom in pair} for pair in geoms]
    for pair in [x for x in spec.pairs if {x.geomname1, x.geomname2} in names]:
        spec.delete(pair)
    labels = {}
    for pair in sorted(geoms):
        bodies = tuple(sorted(model.geom_bodyid[list(pair)].tolist()))
        labels[bodies] = " with ".join(_label(model, geom) for geom in pair)
    for bodies in labels:
        _exclude(spec, model, bodies)
    text = (
        "These overlap in the default pose, so their bodies do not collide: "
        f"{listing(labels.values())}."
    )
    return [Note("excluded", text, warns=True)] if labels else []


def simplify(spec: Any, model: Any, feet: Sequence[Sequence[int]]) -> tuple[list[str], list[Note]]:
    """Cuts the work that a large robot's walking does not depend on. The feet stay as they are.

    Returns the geoms that now collide with nothing. A <pair> with the ground for each costs less
    than MuJoCo's search for what is near them.
    """
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    meshes = np.flatnonzero(solid & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH.value))
    if not len(meshes) and model.njnt - 1 <= SMALL_ROBOT:
        return [], []
    # A walker's contacts change so often that the last step's solution is a poor first guess.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART.value
    spec.option.tolerance = max(spec.option.tolerance, TOLERANCE)
    if model.nv > LARGEST_DENSE:
        spec.option.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE
    texts = [f"The solver starts afresh at each step, and stops at {spec.option.tolerance:g}."]
    if count := _shrink_hulls(spec, model, meshes, feet):
        texts.append(
            f"{count} collision meshes, but no foot, get hulls of {HULL_VERTICES} vertices."
        )
    hips = {leg[0] for leg in legs_of(model, feet) if leg}
    hip_of = [hips.intersection(survey.bodies_down_to(model, b)) for b in range(model.nbody)]
    with_mesh = set(model.geom_bodyid[meshes].tolist())
    of_feet = {model.geom_bodyid[geom] for foot in feet for geom in foot}
    apart = {body for body in with_mesh - of_feet if not hip_of[body]}
    for one, other in itertools.combinations(sorted({*range(1, model.nbody)} - apart), 2):
        two_legs = hip_of[one] and hip_of[other] and hip_of[one] != hip_of[other]
        if {one, other} & with_mesh and not two_legs and _can_collide(model, one, other):
            _exclude(spec, model, (one, other))
    names = [model.geom(x).name for x in np.flatnonzero(solid) if model.geom_bodyid[x] in apart]
    for geom in map(spec.geom, names):
        geom.contype = geom.conaffinity = 0
    if with_mesh:
        texts.append("A link with a mesh touches only the ground and, in a leg, the other legs.")
    return names, [Note("simplified", " ".join([*texts, "simplify=false keeps the original."]))]


def _shrink_hulls(spec: Any, model: Any, geoms: np.ndarray, feet: Sequence[Sequence[int]]) -> int:
    of_feet = {model.geom_dataid[geom] for foot in feet for geom in foot}
    count = 0
    for index in set(model.geom_dataid[geoms].tolist()) - of_feet:
        mesh = spec.meshes[index]
        gives_inertia = mesh.inertia == mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
        is_large = model.mesh_vertnum[index] > HULL_VERTICES
        if is_large and not gives_inertia and not 0 < mesh.maxhullvert <= HULL_VERTICES:
            mesh.maxhullvert = HULL_VERTICES
            count += 1
    return count


def _can_collide(model: Any, one: int, other: int) -> bool:
    types, affinities, link = model.body_contype, model.body_conaffinity, model.body_weldid
    matched = types[one] & affinities[other] or types[other] & affinities[one]
    joined = link[one] in (link[other], link[model.body_parentid[link[other]]])
    signature = one * 2**16 + other  # as MuJoCo numbers a pair of bodies
    return bool(matched and not joined and signature not in model.exclude_signature)


def _exclude(spec: Any, model: Any, bodies: Sequence[int]) -> None:
    one, other = (model.body(body).name for body in bodies)
    spec.add_exclude(bodyname1=one, bodyname2=other)


def _label(model: Any, geom: int) -> str:
    name = model.geom(geom).name
    return model.body(model.geom_bodyid[geom]).name if name.startswith("_") else name
