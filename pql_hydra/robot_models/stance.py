"""A pose for a robot whose file has none: knees bent, feet flat, and the weight over them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Collection, Sequence

import mujoco
import numpy as np

from pql_hydra.robot_models import chains, survey
from pql_hydra.robot_models.feet import hinges_of, legs_of

# Radians at the knee. Unitree's bipeds stand at 0.3 to 0.8, and its quadrupeds at 1.5.
BIPED_BEND, BEND = 0.6, 1.5
BENT_ALREADY = 0.5  # the share of that from which a written pose is taken as meant for standing


@dataclass
class Leg:
    foot: Sequence[int]
    pitches: list[int]  # the hinges about y, from the top: hip, knee, and perhaps an ankle

    def bend(self, data: Any) -> float:
        """The angle about +y from thigh to shin. It is positive for a human's knee."""
        hip, knee, end = [*data.xanchor[self.pitches], data.geom_xpos[self.foot[0]]][:3]
        thigh, shin = (complex(x[2], x[0]) for x in (knee - hip, end - knee))
        return float(np.angle(shin * thigh.conjugate()))


def derive(
    model: Any,
    qpos: np.ndarray,
    feet: Sequence[Sequence[int]],
    driven: Collection[int],
    wheels: Collection[int],
    is_valid: bool,
) -> np.ndarray | None:
    """None if `qpos`, which faces +x, is better kept: it `is_valid` and has bent knees, or the legs
    are not of a kind that bends forwards or back."""
    data, bodies = survey.posed(model, qpos), legs_of(model, feet)
    pitching = [j for j in range(model.njnt) if abs(data.xaxis[j, 1]) > 0.8 and j not in wheels]
    by_hip: dict[int, Leg] = {}
    for foot, leg in zip(feet, bodies):
        pitches = [joint for joint in hinges_of(model, leg) if joint in pitching]
        if len(pitches) < 2:
            return None
        by_hip.setdefault(leg[0], Leg(foot, pitches))
    legs = list(by_hip.values())
    amount = BIPED_BEND if len(legs) <= 2 else BEND
    if is_valid and all(abs(leg.bend(data)) > BENT_ALREADY * amount for leg in legs):
        return None

    bends = [amount * _direction(model, data, leg, len(legs) <= 2) for leg in legs]
    # A linkage's crank is under the hip, but not on the way to the foot.
    free = [
        joint
        for joint in pitching
        if joint in driven and by_hip.keys() & survey.bodies_down_to(model, model.jnt_bodyid[joint])
    ]
    if not free:
        return None
    at, start = model.jnt_qposadr[free], qpos.copy()
    flat = data.geom_xmat.reshape(-1, 3, 3)[:, 2].copy()  # the vertical, in each geom's frame
    height = data.subtree_com[survey.ROOT, 2] - min(_soles(model, data, legs))

    def errors(angles: np.ndarray) -> np.ndarray:
        data.qpos[:] = start
        data.qpos[at] = angles
        if model.neq:
            chains.close(model, data, list(driven))
        survey.place(model, data, data.qpos)
        middles = np.array([_middle(model, data, leg.foot) for leg in legs])
        ahead = middles - [data.xanchor[leg.pitches[0], 0] for leg in legs]
        soles = np.array(_soles(model, data, legs))
        balance = middles.mean() - data.subtree_com[survey.ROOT, 0]
        lengths = [*(10 * (soles - soles.mean())), *(ahead - ahead.mean()), balance]
        tilts = [data.geom_xmat[x.foot[0], :3] @ flat[x.foot[0]] for x in legs if x.pitches[2:]]
        knees = [leg.bend(data) - bend for leg, bend in zip(legs, bends)]
        return np.r_[
            np.divide(lengths, height),
            10 * np.array(tilts),
            0.1 * np.array(knees),
            0.002 * (angles - start[at]),
        ]

    ranges = np.where(model.jnt_limited[free, None], model.jnt_range[free], [-np.pi, np.pi])
    margin = 0.03 * np.ptp(ranges, axis=1)
    angles = least_squares(errors, start[at], ranges[:, 0] + margin, ranges[:, 1] - margin)
    errors(angles.round(3) + 0.0)  # for people to read, and without a negative zero
    return data.qpos.copy()


def _direction(model: Any, data: Any, leg: Leg, is_biped: bool) -> float:
    """Towards the middle of the knee's range. Else as it is written, or as is usual."""
    knee, bend = leg.pitches[1], leg.bend(data)
    if model.jnt_limited[knee]:
        to_middle = model.jnt_range[knee].mean() - data.qpos[model.jnt_qposadr[knee]]
        middle = bend + to_middle * np.sign(data.xaxis[knee, 1])
        if abs(middle) > 0.3:
            return float(np.sign(middle))
    if abs(bend) > 0.1:
        return float(np.sign(bend))
    return 1.0 if is_biped else -1.0


def _soles(model: Any, data: Any, legs: Sequence[Leg]) -> list[float]:
    return [min(survey.lowest_points(model, data, leg.foot).values()) for leg in legs]


def _middle(model: Any, data: Any, foot: Sequence[int]) -> float:
    """Along x. A mesh's own origin is at its centre of mass, which the ankle draws back."""
    ends = []
    for geom in foot:
        offsets = np.zeros(1)
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value:
            offsets = survey.mesh_vertices(model, geom).astype(float) @ data.geom_xmat[geom, :3]
        ends += [data.geom_xpos[geom, 0] + x for x in (offsets.min(), offsets.max())]
    return (min(ends) + max(ends)) / 2


def least_squares(
    errors: Callable[[np.ndarray], np.ndarray], x: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Gauss-Newton in short steps, with a value held while it presses on its bound."""
    x, nudge = x.clip(low, high), 1e-4
    for _ in range(40):
        now = errors(x)
        jacobian = np.stack([errors(x + nudge * unit) - now for unit in np.eye(len(x))], 1) / nudge
        downhill = -jacobian.T @ now
        jacobian[:, (x <= low) & (downhill < 0) | (x >= high) & (downhill > 0)] = 0
        step = np.linalg.lstsq(jacobian, -now, rcond=1e-6)[0]
        x = (x + step * 0.2 / max(abs(step).max(), 0.2)).clip(low, high)
        if abs(step).max() < 1e-4:
            break
    return x
