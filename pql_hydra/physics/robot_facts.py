"""A compiled MuJoCo model as plain values, by name, for telling one robot from another."""

from __future__ import annotations

from typing import Any

import numpy as np

# For each kind of part: what makes it the robot that a policy knows, and then what only makes it
# heavier, stiffer or more slippery. Each is a name for messages, and a field of the model.
STRUCTURE = {
    "joint": {"axis": "jnt_axis"},
    "actuator": {
        "gear": "actuator_gear",
        "gain": "actuator_gainprm",
        "bias": "actuator_biasprm",
        "control range": "actuator_ctrlrange",
        "force range": "actuator_forcerange",
    },
    "body": {"position": "body_pos", "orientation": "body_quat"},
}
DYNAMICS = {
    "joint": {"range": "jnt_range", "stiffness": "jnt_stiffness"},
    "body": {"mass": "body_mass", "inertia": "body_inertia", "centre of mass": "body_ipos"},
    "geom": {"size": "geom_size", "position": "geom_pos", "friction": "geom_friction"},
}
COUNTS = {"joint": "njnt", "actuator": "nu", "body": "nbody", "geom": "ngeom"}


def robot_facts(model: Any) -> dict[str, dict[str, Any]]:
    names = {
        kind: [getattr(model, kind)(i).name or f"number {i}" for i in range(getattr(model, count))]
        for kind, count in COUNTS.items()
    }

    def by_name(fields: dict[str, dict[str, str]]) -> dict[str, Any]:
        return {
            f"{label} of the {kind} {name}": np.ravel(row)[:6].tolist()
            for kind, labels in fields.items()
            for label, field in labels.items()
            for name, row in zip(names[kind], getattr(model, field))
        }

    structure, dynamics = by_name(STRUCTURE), by_name(DYNAMICS)
    pose = model.key_qpos[0] if model.nkey else model.qpos0
    for name, start in zip(names["joint"], np.split(pose, model.jnt_qposadr[1:])):
        structure[f"keyframe of the joint {name}"] = start.tolist()
    for name, dof in zip(names["joint"], model.jnt_dofadr):
        for field in ("damping", "armature", "frictionloss"):
            dynamics[f"{field} of the joint {name}"] = float(getattr(model, f"dof_{field}")[dof])
    dynamics["gravity"] = model.opt.gravity.tolist()
    order = {f"{kind}s": names[kind] for kind in ("joint", "actuator")}
    order["sensors"] = [model.sensor(i).name for i in range(model.nsensor) if model.sensor(i).name]
    return {"order": order, "structure": structure, "dynamics": dynamics}
