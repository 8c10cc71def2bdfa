"""Leaves out the meshes that MuJoCo cannot read, if they are only for show."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mujoco

from pql_hydra.errors import InputError
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing


def drop_unreadable(spec: Any, model: Path) -> tuple[list[Note], set[str]]:
    """Also returns the bodies that lost a geom. Refuses a mesh that the motion depends on."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    dropped, bodies = [], set()
    for mesh in list(spec.meshes):
        problem = mesh.file and _problem(mesh, model.parent / spec.meshdir / mesh.file)
        if not problem:
            continue
        name = mesh.name or Path(mesh.file).stem
        shown = Path(mesh.file).name if Path(mesh.file).is_absolute() else mesh.file
        for geom in [geom for geom in spec.geoms if geom.meshname == name]:
            collides = geom.contype or geom.conaffinity or geom.name in paired
            if collides or _gives_mass(spec, geom):
                raise InputError(
                    f"In task.kwargs.model={model}, {geom.parent.name} takes its "
                    f"{'collision shape' if collides else 'mass'} from the mesh {shown}, "
                    f"which {problem}"
                )
            bodies.add(geom.parent.name)
            spec.delete(geom)
        dropped.append(Path(mesh.file).name)
        spec.delete(mesh)
    for body in map(spec.body, bodies):
        for geom in body.geoms:  # its collision shapes are drawn instead
            if body.explicitinertial and (geom.contype or geom.conaffinity):
                geom.group = 0
    text = f"Visual meshes that are missing or that MuJoCo cannot read: {listing(dropped)}."
    return [Note("dropped", text, warns=True)] if dropped else [], bodies


def _problem(mesh: Any, file: Path) -> str:
    if not file.is_file():
        return (
            "was not found. Correct its path or, for package://, put that package's folder beside "
            "or above the model."
        )
    trial = mujoco.MjSpec()
    trial.add_mesh(name="mesh", file=str(file), scale=mesh.scale, inertia=mesh.inertia)
    try:
        trial.compile()
    except ValueError as error:
        reason = str(error).strip().splitlines()[0]
        return f"MuJoCo cannot read. Convert it to OBJ or binary STL. ({reason})"
    return ""


def _gives_mass(spec: Any, geom: Any) -> bool:
    low, high = spec.compiler.inertiagrouprange
    source = mujoco.mjtInertiaFromGeom(spec.compiler.inertiafromgeom).name
    inferred = source.endswith("TRUE") or (
        source.endswith("AUTO") and not geom.parent.explicitinertial
    )
    return bool(inferred and low <= geom.group <= high and geom.mass != 0 and geom.density != 0)
