"""The default pose: a keyframe, the user's angles, and the way that the robot faces."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models import chains, survey
from pql_hydra.robot_models.feet import AXES
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import by_joint, listing

ROUNDING = 0.2  # radians past a limit, beyond which a keyframe is a mistake and not just careless
WIDEST_GAP = 1e-3  # metres or radians, in a linkage that counts as closed


def keyframe_of(model: Any, name: str | None) -> int | None:
    names = [model.key(key).name for key in range(model.nkey)]
    if name is None:
        return 0 if names else None
    if name not in names:
        raise InputError(
            f"task.kwargs.keyframe={name}: the model's keyframes are {listing(names)}."
        )
    return names.index(name)


def put_angles(model: Any, qpos: np.ndarray, angles: Any) -> list[int]:
    """Writes `task.kwargs.pose` into `qpos`. Returns the joints that it names."""
    if not isinstance(angles, (Mapping, type(None))):
        raise InputError(f"task.kwargs.pose={angles}: write it as {{thigh:0.9,calf:-1.8}}.")
    names = [model.joint(joint).name for joint in survey.simple_joints(model)]
    given = by_joint("task.kwargs.pose", angles, names)
    for name, angle in given.items():
        joint = model.joint(name)
        low, high = joint.range if joint.limited else (-1e3, 1e3)
        if not isinstance(angle, (int, float)) or not low <= angle <= high:
            raise InputError(
                f"task.kwargs.pose gives {name} {angle}, but it goes from {low:.3g} to {high:.3g}, "
                "in radians."
            )
        qpos[joint.qposadr] = angle
    return [model.joint(name).id for name in given]


def clip_to_ranges(model: Any, qpos: np.ndarray) -> dict[str, float]:
    """Returns the angles that were outside, by joint."""
    outside = {}
    for joint in map(model.joint, survey.simple_joints(model)):
        angle = float(qpos[joint.qposadr[0]])
        if joint.limited and not joint.range[0] <= angle <= joint.range[1]:
            outside[joint.name] = angle
            qpos[joint.qposadr] = np.clip(angle, *joint.range)
    return outside


def check_clipped(model: Any, outside: Mapping[str, float], is_keyframe: bool) -> list[Note]:
    for name, angle in outside.items():
        low, high = model.joint(name).range
        # A keyframe that gives no angles has the model's own zeros.
        written = is_keyframe and angle != model.joint(name).qpos0[0]
        if written and not low - ROUNDING <= angle <= high + ROUNDING:
            raise InputError(
                f"The keyframe gives {name} {angle:g}, but its range is {low:.3g} to {high:.3g}. A "
                "keyframe is always in radians. Correct it, or give that joint in task.kwargs.pose."
            )
    text = f"The default pose is outside the range of {listing(outside)}, so it takes the limit."
    return [Note("replaced", text, warns=True)] if outside else []


def face_x(qpos: np.ndarray, forward: str) -> None:
    """Rotates a robot that faces along `forward` about the vertical."""
    x, y = AXES[forward]
    if forward != "+x":
        half = -np.arctan2(y, x) / 2
        mujoco.mju_mulQuat(
            qpos[3:7], np.array([np.cos(half), 0, 0, np.sin(half)]), qpos[3:7].copy()
        )


def close_chains(model: Any, qpos: np.ndarray, held: Iterable[int], given: list[int]) -> list[Note]:
    """Solves the joints that follow others. Those `given` stay, as do the `held` if they can."""
    data, before = survey.posed(model, qpos), qpos.copy()
    gap = chains.close(model, data, given)
    moved = abs(data.qpos - before)[model.jnt_qposadr]
    if (moved[list(held)] > WIDEST_GAP).any():  # try to do without moving a servo
        other = survey.posed(model, before)
        other_gap = chains.close(model, other, [*held, *given])
        other_moved = abs(other.qpos - before)[model.jnt_qposadr]
        if other_gap < WIDEST_GAP and not (other_moved[given] > WIDEST_GAP).any():
            data, gap, moved = other, other_gap, other_moved
    qpos[:] = data.qpos
    outside = clip_to_ranges(model, qpos)
    beyond = abs(qpos - data.qpos).max() > WIDEST_GAP
    if gap > WIDEST_GAP or beyond or (moved[given] > 10 * WIDEST_GAP).any():
        linked = [model.joint(j).name for j in sorted(chains.chained_joints(model, data))]
        raise InputError(
            "In the default pose, the model's linkages or coupled joints cannot be closed"
            f"{f' within the range of {listing(outside)}' if beyond else ''}. Give "
            f"task.kwargs.pose only the angles of the driven ones, among: {listing(linked)}."
        )
    names = [model.joint(joint).name for joint in np.flatnonzero(moved > WIDEST_GAP)]
    text = f"The angles of {listing(names)}, which close the linkages in the default pose."
    return [Note("derived", text)] if names else []
