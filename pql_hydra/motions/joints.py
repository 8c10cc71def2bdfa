"""Which of a robot's joints each column of a clip is, and whether its angles can be theirs."""

from __future__ import annotations

import re
from typing import Any, Sequence

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.motions.clip import Clip
from pql_hydra.robot_models import survey
from pql_hydra.robot_models.layout import Layout
from pql_hydra.robot_models.patterns import listing

FAR_OUTSIDE = 0.5  # radians past a limit. Retargeting leaves less, which is clipped
UNLIMITED = 4 * np.pi


def columns_of(clip: Clip, model: Any, given: Sequence[str] | None) -> dict[int, int]:
    """The clip's column for each joint that follows it, by the joint's number. `given` is
    `task.kwargs.motion_joints`. Joints that servos hold do not follow it."""
    count, servos = clip.angles.shape[1], model.actuator_trnid[:, 0].tolist()
    driven = servos[: Layout.of(model).num_driven]
    if given and len(given) != count:
        raise InputError(
            f"it has {count} angles, and task.kwargs.motion_joints {len(given)} names."
        )
    columns = _by_name(given or clip.joint_names or [], model)
    if columns or given:
        if missing := [model.joint(joint).name for joint in driven if joint not in columns]:
            raise InputError(
                f"it has no angles for {listing(missing)}. After the root's 7 columns it names: "
                f"{listing(given or clip.joint_names or [])}. task.kwargs.motion_joints renames "
                "its columns, and task.kwargs.joints chooses the joints that the policy drives."
            )
    else:
        _require_mere_labels(clip.joint_names or [], model)
        columns = _by_position(count, model, servos, driven)
    return {joint: x for joint, x in columns.items() if joint in driven or joint not in servos}


def _plain(name: str) -> str:
    return re.sub(r"([_ ./](joint|dof|pos|angle)|\W*\brad\W*)+$", "", name.strip().lower())


def _by_name(names: Sequence[str], model: Any) -> dict[int, int]:
    columns = {}
    for joint in survey.simple_joints(model):
        name = model.joint(joint).name
        found = [i for i, x in enumerate(names) if x == name]
        found = found or [i for i, x in enumerate(names) if _plain(x) == _plain(name)]
        if len(found) > 1:
            raise InputError(f"it has {len(found)} columns for {name}.")
        if found:
            columns[joint] = found[0]
    return columns


def _require_mere_labels(names: Sequence[str], model: Any) -> None:
    """Such as q0, q1. Names of another robot's joints may well be in another order."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1 and max(map(len, names)) > 2:
        ours = listing(model.joint(joint).name for joint in survey.simple_joints(model))
        raise InputError(
            f"its joints ({listing(names)}) are not the robot's ({ours}). Name its columns with "
            "task.kwargs.motion_joints=[...]."
        )


def _by_position(count: int, model: Any, servos: list[int], driven: list[int]) -> dict[int, int]:
    every = survey.simple_joints(model)
    for joints in (every, servos, driven):
        if len(joints) == count:
            return {joint: column for column, joint in enumerate(sorted(joints))}
    raise InputError(
        f"it has {count} angles after the root's 7 columns, and the robot has {len(every)} joints: "
        f"{listing(model.joint(joint).name for joint in every)}. If it is for a robot with more, "
        "name its columns with task.kwargs.motion_joints=[...]."
    )


def within_limits(angles: np.ndarray, joints: list[int], model: Any, first: int) -> np.ndarray:
    """`angles` [T, joints], clipped. `first` is the number of their first frame, for a message."""
    layout = Layout.of(model)
    limited = model.jnt_limited[joints].astype(bool)
    widest = np.where(np.isin(joints, model.actuator_trnid[layout.wheels, 0]), np.inf, UNLIMITED)
    low = np.where(limited, model.jnt_range[joints, 0], -widest)
    high = np.where(limited, model.jnt_range[joints, 1], widest)
    excess = abs(angles - angles.clip(low, high))
    if excess.max() <= FAR_OUTSIDE:
        return angles.clip(low, high)
    frame, column = np.unravel_index(excess.argmax(), excess.shape)
    found = (
        f"{model.joint(joints[column]).name} is {angles[frame, column]:.4g} in frame "
        f"{first + frame}, and goes from {low[column]:.3g} to {high[column]:.3g}"
    )
    radians = np.radians(angles)
    if abs(angles).max() > 2 * np.pi and abs(radians - radians.clip(low, high)).max() < FAR_OUTSIDE:
        raise InputError(f"its angles are in degrees, and must be in radians: {found}.")
    raise InputError(
        f"its angles are far outside the robot's limits: {found}. It may be for another robot, or "
        "have its joints in another order, which task.kwargs.motion_joints=[...] gives."
    )
