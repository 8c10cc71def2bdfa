"""Leaves only the robot in a model, with its free joint at its trunk."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from pql_hydra.robot_models import survey
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing

MASSLESS = 0.01  # a root this light, as a share of a body that is fixed to it, is only a frame


def keep_only(spec: Any, model: Any, root: int) -> list[Note]:
    """Removes the scenery, and all that the task replaces."""
    geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] != root)
    outside = {model.geom(geom).name for geom in geoms}
    tops = [b for b in range(1, model.nbody) if b != root and not model.body_parentid[b]]
    counts = {"geoms outside the robot": len(outside), "sensors": len(spec.sensors)}
    pairs = [pair for pair in spec.pairs if {pair.geomname1, pair.geomname2} & outside]
    for part in (*spec.keys, *spec.sensors, *spec.actuators, *pairs, *spec.lights):
        spec.delete(part)
    for body in tops:
        spec.delete(spec.body(model.body(body).name))
    scenery = spec.worldbody.add_frame()  # each deletion takes a pass over the whole model
    for geom in spec.worldbody.geoms:
        geom.set_frame(scenery)
    for part in (scenery, *spec.hfields):
        spec.delete(part)
    found = " and ".join(f"{kind} ({count})" for kind, count in counts.items() if count)
    return [Note("dropped", f"The file's {found}. The task has its own.")] if found else []


def cut_tethers(spec: Any, model: Any) -> list[Note]:
    """Removes the constraints that hold the robot to the world, as on a test stand."""
    kinds = mujoco.mjtEq.mjEQ_CONNECT.value, mujoco.mjtEq.mjEQ_WELD.value
    held = []
    for index, equality in enumerate(list(spec.equalities)):
        if model.eq_type[index] in kinds and model.eq_active0[index]:
            bodies = np.array([model.eq_obj1id[index], model.eq_obj2id[index]])
            if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value:
                bodies = model.site_bodyid[bodies]
            if not bodies.all():
                held.append(model.body(bodies.max()).name)
                spec.delete(equality)
    text = f"The equality constraints that fix {listing(held)} to the world."
    return [Note("dropped", text, warns=True)] if held else []


def find_trunk(model: Any) -> int:
    """The root or, if that is only a frame, the heaviest body that is fixed to it."""
    masses = np.where(model.body_weldid == survey.ROOT, model.body_mass, 0)
    return int(masses.argmax()) if masses[survey.ROOT] < MASSLESS * masses.max() else survey.ROOT


def move_origin(spec: Any, model: Any, qpos: np.ndarray, trunk: int) -> np.ndarray:
    """Puts the root's origin on the trunk's, in `spec` and `qpos`. No part of the robot moves.
    Returns the shift, in the root's frame."""
    data, root = survey.posed(model, qpos), spec.body(model.body(survey.ROOT).name)
    offset = (data.xpos[trunk] - qpos[:3]) @ data.xmat[survey.ROOT].reshape(3, 3)
    if offset.any():
        parts = [*root.bodies, *root.geoms, *root.sites, *root.cameras, *root.frames]
        frame = root.add_frame(pos=-offset)
        for part in parts:
            if part.frame is None:
                part.set_frame(frame)
        root.ipos = root.ipos - offset
        qpos[:3] = data.xpos[trunk]
    return offset
