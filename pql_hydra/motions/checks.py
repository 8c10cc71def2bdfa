"""Mistakes in a clip's root and joint order, which its numbers alone do not show."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.motions.clip import Clip
from pql_hydra.motions.kinematics import Motion, foot_slip
from pql_hydra.robot_models import survey
from pql_hydra.robot_models.layout import Layout

OTHER_ORDER = {"xyzw": "wxyz", "wxyz": "xyzw"}
UNIT_TOLERANCE = 0.05
LESS_UPRIGHT = 0.05  # in the cosine of the base's tilt
SLIDING, JUMPING = 0.2, 15.0  # m/s
# Times the standing height:
OFF_THE_FLOOR, HIGHEST_BASE, BODY_TOLERANCE = 0.15, 10, 0.03
SAMPLES = 50  # frames whose bodies are compared


def as_wxyz(quaternion: np.ndarray, order: str) -> np.ndarray:
    unit = quaternion / np.linalg.norm(quaternion, axis=1, keepdims=True)
    return unit if order == "wxyz" else np.roll(unit, 1, axis=1)


def check_root(clip: Clip, model: Any) -> None:
    norms = np.linalg.norm(clip.quaternion, axis=1)
    if abs(norms - 1).max() > UNIT_TOLERANCE:
        frame = int(abs(norms - 1).argmax())
        raise InputError(
            f"its quaternion in frame {frame} has a length of {norms[frame]:.3g}, not 1. A frame "
            "is 3 columns of position, 4 of quaternion, and then the joints' angles."
        )
    height = float(np.median(clip.position[:, 2]))
    if height > HIGHEST_BASE * Layout.of(model).height:
        raise InputError(f"its base is {height:.4g} above the floor. Positions must be in metres.")


def check_jumps(position: np.ndarray, fps: float, first: int) -> None:
    """`first` is the number of the first of these frames."""
    moves = np.linalg.norm(np.diff(position, axis=0), axis=1)
    if moves.max() * fps > JUMPING:
        raise InputError(
            f"its base jumps by {moves.max():.2g} m after frame {first + moves.argmax()}. A frame "
            "may be lost, or two takes joined: mend it, or give task.kwargs.start_time or end_time."
        )


def _matrices(wxyz: np.ndarray) -> np.ndarray:
    matrices = np.zeros((len(wxyz), 9))
    for matrix, quaternion in zip(matrices, wxyz):
        mujoco.mju_quat2Mat(matrix, quaternion)
    return matrices.reshape(-1, 3, 3)


def check_order(clip: Clip, motion: Motion, model: Any, dt: float) -> None:
    """In the wrong order, a robot's turns become rolls. One that never turns may stay upright, but
    then it faces away from where its steps take it, so its feet slide."""
    other = OTHER_ORDER[clip.order]
    own_up = _matrices(model.key_qpos[:1, 3:7])[0, 2]
    upright, other_upright = (
        float((_matrices(as_wxyz(clip.quaternion, order))[:, 2] @ own_up).mean())
        for order in (clip.order, other)
    )
    base, read = motion.qpos[:, None, :3], motion.qpos[:, 3:7]
    swapped = np.roll(read, 1 if other == "xyzw" else -1, axis=1)
    turned = _matrices(read) @ _matrices(swapped).transpose(0, 2, 1)
    slip, other_slip = (
        foot_slip(feet, dt) for feet in (motion.feet, base + (motion.feet - base) @ turned)
    )
    if other_upright > upright + LESS_UPRIGHT:
        sign = f"the robot tilts by {np.degrees(np.arccos(np.clip(upright, -1, 1))):.0f}°"
    elif other_upright > upright - LESS_UPRIGHT and slip > max(SLIDING, 2 * other_slip):
        sign = f"the robot's feet slide at {slip:.2g} m/s"
    else:
        return
    raise InputError(
        f"its quaternions seem to be {other}: read as {clip.order}, {sign}. Give "
        f"task.kwargs.quaternion={other}, or ={clip.order} if the clip is meant so."
    )


def check_floor(motion: Motion, model: Any, offset: float) -> None:
    lowest, far = motion.soles.min(1), OFF_THE_FLOOR * Layout.of(model).height
    if lowest.min() > far or np.median(lowest) < -far:
        height = float(np.median(lowest))
        raise InputError(
            f"its feet are {abs(height):.2f} m {'above' if height > 0 else 'below'} the floor, "
            "which is at z = 0. It may be for another robot, or have y up. If it only has another "
            f"floor, give task.kwargs.height_offset={offset - height:.2f}."
        )


def check_bodies(clip: Clip, columns: dict[int, int], model: Any) -> None:
    """The file's own body positions show whether its angles go to the right joints. Its bodies
    have no known order, so each that a joint moves is compared with the nearest."""
    if clip.body_positions is None:
        return
    layout, data, gaps = Layout.of(model), mujoco.MjData(model), []
    qpos, at = model.key_qpos[0].copy(), model.jnt_qposadr[list(columns)]
    still = set(survey.simple_joints(model)) - set(columns)
    bodies = [
        body
        for body in model.jnt_bodyid[list(columns)]
        if set(survey.bodies_down_to(model, body)).isdisjoint(model.jnt_bodyid[list(still)])
    ]
    quaternions = as_wxyz(clip.quaternion, clip.order)
    for frame in np.linspace(0, len(quaternions) - 1, SAMPLES).astype(int):
        qpos[3:7], qpos[at] = quaternions[frame], clip.angles[frame, list(columns.values())]
        qpos[:3] = clip.position[frame] + _matrices(qpos[None, 3:7])[0] @ layout.root_offset
        survey.place(model, data, qpos)
        pairs = data.xpos[bodies, None] - clip.body_positions[frame]
        gaps += np.linalg.norm(pairs, axis=2).min(1).tolist()
    if gaps and np.mean(gaps) > BODY_TOLERANCE * layout.height:
        raise InputError(
            f"its angles put the robot's bodies {np.mean(gaps):.2f} m from its own body_pos_w. It "
            "is for another robot, or its joints are in another order, as Isaac Lab's are. Name "
            "them with task.kwargs.motion_joints=[...]."
        )
