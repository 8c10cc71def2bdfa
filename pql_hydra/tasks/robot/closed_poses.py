"""Poses to start from, for a robot with linkages or coupled joints. This needs MuJoCo."""

from __future__ import annotations

from typing import Sequence

import mujoco
import numpy as np

from pql_hydra.robot_models import chains
from pql_hydra.tasks.robot.robot import FREE, Robot

POSES = 256
ATTEMPTS = 4  # for each, with half the offsets of the one before


def closed_poses(
    robot: Robot, offsets: Sequence[float], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `qpos` that the robot's joints take, and [POSES, columns] of their values.
    Each driven joint has moved from the default pose by a draw from the range `offsets`."""
    model, servos = robot.model, robot.servos
    data, at = mujoco.MjData(model), model.jnt_qposadr[servos.joints]
    sizes = np.diff([*model.jnt_qposadr, model.nq])
    own = robot.is_own_body[model.jnt_bodyid] & (model.jnt_type != FREE)
    columns = np.flatnonzero(np.repeat(own, sizes))
    held = model.actuator_trnid[:, 0].tolist()
    poses = []
    for drawn in random.uniform(offsets[0], offsets[1], (POSES, servos.count)):
        for share in (*0.5 ** np.arange(ATTEMPTS), 0):
            data.qpos[:] = robot.rest_qpos
            data.qpos[at] = (data.qpos[at] + share * drawn).clip(*servos.ranges.T)
            if chains.close(model, data, held) < chains.TOLERANCE and _within_limits(model, data):
                break
        poses.append(data.qpos[columns])
    return columns, np.array(poses)


def _within_limits(model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    limited = model.jnt_limited.astype(bool) & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL.value)
    angles, ranges = data.qpos[model.jnt_qposadr[limited]], model.jnt_range[limited]
    return bool((abs(angles - angles.clip(*ranges.T)) < chains.TOLERANCE).all())
