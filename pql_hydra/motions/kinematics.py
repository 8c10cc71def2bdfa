"""From a robot's poses at a clip's frames to its whole state at each control step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
import torch

from pql_hydra.physics.bodies import FIELDS, Bodies
from pql_hydra.robot_models import chains, survey
from pql_hydra.robot_models.layout import Layout


@dataclass(frozen=True)
class Motion:
    """Arrays have a row for each control step, and one more for the start."""

    name: str
    qpos: np.ndarray  # [T, nq]
    qvel: np.ndarray  # [T, nv]
    bodies: np.ndarray  # [T, nbody - 1, 13]: as `Bodies.state`, from the root on
    soles: np.ndarray  # [T, feet]: the height of each foot's lowest point
    feet: np.ndarray  # [T, feet, 3]: their positions


def resampled(qpos: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`qpos` [frames, nq] at `times`, which count in frames."""
    qpos = qpos.copy()
    turns = np.where((qpos[1:, 3:7] * qpos[:-1, 3:7]).sum(1) < 0, -1, 1)  # q and -q are the same
    qpos[1:, 3:7] *= np.cumprod(turns)[:, None]
    frames = np.arange(len(qpos))
    result = np.stack([np.interp(times, frames, column) for column in qpos.T], 1)
    result[:, 3:7] /= np.linalg.norm(result[:, 3:7], axis=1, keepdims=True)
    return result


def motion_of(name: str, model: Any, qpos: np.ndarray, dt: float) -> Motion:
    """`qpos` [T, nq] are `dt` apart, and of the root as the robot's file has it."""
    layout, data, qpos = Layout.of(model), mujoco.MjData(model), qpos.copy()
    shift = np.zeros(3)
    for row in qpos:
        mujoco.mju_rotVecQuat(shift, layout.root_offset, row[3:7])
        row[:3] += shift
    if layout.has_chains:
        _close_chains(model, data, qpos)
    qvel = _velocities(model, qpos, dt)
    geoms = [[model.geom(geom).id for geom in foot] for foot in layout.feet]
    fields = {x: np.zeros((len(qpos), *getattr(data, x).shape), np.float32) for x in FIELDS}
    soles, feet = np.zeros((len(qpos), len(geoms))), np.zeros((len(qpos), len(geoms), 3))
    for step in range(len(qpos)):
        data.qvel[:] = qvel[step]
        survey.place(model, data, qpos[step])
        mujoco.mj_comVel(model, data)
        for field, rows in fields.items():
            rows[step] = getattr(data, field)
        soles[step] = [min(survey.lowest_points(model, data, foot).values()) for foot in geoms]
        feet[step] = [data.geom_xpos[foot].mean(0) for foot in geoms]
    bodies = Bodies(model, {field: torch.from_numpy(rows) for field, rows in fields.items()})
    bodies.refresh()
    return Motion(name, qpos, qvel, bodies.state[:, survey.ROOT :].numpy(), soles, feet)


def _close_chains(model: Any, data: Any, qpos: np.ndarray) -> None:
    """Each pose's passive joints are solved from the last one's, so a linkage keeps its branch."""
    servos = model.actuator_trnid[:, 0]
    given = [*range(7), *model.jnt_qposadr[servos]]
    data.qpos[:] = qpos[0]
    for row in qpos:
        data.qpos[given] = row[given]
        chains.close(model, data, servos.tolist())
        row[:] = data.qpos


def _velocities(model: Any, qpos: np.ndarray, dt: float) -> np.ndarray:
    """Central differences, and one-sided ones at the ends."""
    qvel = np.zeros((len(qpos), model.nv))
    for step, row in enumerate(qvel):
        before, after = max(step - 1, 0), min(step + 1, len(qpos) - 1)
        mujoco.mj_differentiatePos(model, row, (after - before) * dt, qpos[before], qpos[after])
    return qvel


def foot_slip(feet: np.ndarray, dt: float) -> float:
    """The median speed over the ground of whichever of `feet` [T, feet, 3] is slowest."""
    speeds = np.linalg.norm(np.diff(feet[..., :2], axis=0), axis=2) / dt
    return float(np.median(speeds.min(1)))
