"""What was understood of a robot: as text for `doctor`, and as keys to edit."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import numpy as np
from tabulate import tabulate

from pql_hydra.robot_models import survey
from pql_hydra.robot_models.layout import Layout

COLUMNS = (
    "joint",
    "action",
    "pose",
    "low",
    "high",
    "stiffness",
    "damping",
    "torque_limit",
    "speed_limit",
    "armature",
    "action_scale",
)


def joint_rows(model: Any, scales: Mapping[str, float]) -> list[dict[str, Any]]:
    """The policy's joints in its order, then those that servos hold, then the passive ones.
    `scales` has the first kind's action scales. A column that does not apply is left out."""
    layout, driven, rows = Layout.of(model), model.actuator_trnid[:, 0].tolist(), []
    passive = [joint for joint in survey.simple_joints(model) if joint not in driven]
    for index, joint in enumerate(map(model.joint, [*driven, *passive])):
        row = {"joint": joint.name, "action": "passive", "armature": joint.armature[0]}
        row["pose"] = model.key_qpos[0, joint.qposadr[0]]
        if joint.limited:
            row["low"], row["high"] = joint.range
        if index < len(driven):
            row["action"] = str(index) if index < layout.num_driven else "held"
            row["damping"] = 0 - model.actuator_biasprm[index, 2]
            if layout.wheels[index]:
                row["action"] += ", wheel"
            else:
                row["stiffness"] = model.actuator_gainprm[index, 0]
            if model.actuator_forcelimited[index]:
                row["torque_limit"] = model.actuator_forcerange[index, 1]
            if np.isfinite(layout.speed_limits[index]):
                row["speed_limit"] = layout.speed_limits[index]
        if joint.name in scales:
            row["action_scale"] = float(str(np.float32(scales[joint.name])))  # its fewest digits
        rows.append(row)
    return rows


def joint_table(model: Any, scales: Mapping[str, float]) -> str:
    cells = [[row.get(column) for column in COLUMNS] for row in joint_rows(model, scales)]
    return tabulate(cells, COLUMNS, floatfmt=".4g", missingval="-", disable_numparse=[0, 1])


def findings(model: Any) -> Iterator[tuple[str, str]]:
    """A heading and a line each."""
    layout = Layout.of(model)
    for body, geoms in zip(layout.foot_bodies, layout.feet):
        kinds = (model.geom(geom).type[0] for geom in geoms)
        shapes = [
            survey.shape_name(kind) if x.startswith("_") else x for x, kind in zip(geoms, kinds)
        ]
        yield "foot", f"{body}: {', '.join(shapes)}"
    yield "forward", f"{layout.forward} in the file's default pose, which task.kwargs.forward sets"
    yield "pose", layout.pose_source
    yield "mass", f"{model.body_subtreemass[survey.ROOT]:.3f} kg, centred {layout.height:.3f} m up"
    yield "base", model.body(layout.trunk).name
    for note in sorted(layout.notes, key=lambda note: note.kind):
        yield note.kind, note.text


def explicit_keys(model: Any, scales: Mapping[str, float]) -> dict[str, Any]:
    """The `task.kwargs` that give this robot with nothing left to derive."""
    layout, rows = Layout.of(model), joint_rows(model, scales)
    servos = rows[: model.nu]
    for row, added in zip(servos, layout.added_armature):
        # The rest is added anew, for whatever gains the file then has.
        row["armature"] = max(0.0, round(row["armature"] - added, 15))
    keys: dict[str, Any] = {"forward": layout.forward}
    geoms = [geom for foot in layout.feet for geom in foot]
    if not any(geom.startswith("_") for geom in geoms):  # such a name would not outlast an edit
        keys["feet"] = geoms
    keys["joints"] = [row["joint"] for row in servos[: layout.num_driven]]
    keys["pose"] = {row["joint"]: float(row["pose"]) for row in rows}
    for key in ("stiffness", "damping", "torque_limit", "armature", "action_scale"):
        keys[key] = {row["joint"]: float(row[key]) for row in servos if key in row}
    return keys
