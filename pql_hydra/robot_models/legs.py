"""What a prepared model's legs can do: which joints are theirs, and how they lift a foot."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from pql_hydra.robot_models import chains, survey
from pql_hydra.robot_models.feet import legs_of
from pql_hydra.robot_models.layout import Layout
from pql_hydra.robot_models.stance import least_squares


def leg_joints(model: Any, joints: Sequence[int]) -> np.ndarray:
    """[feet, joints] bool: those under the foot's hip, which takes in a linkage's cranks."""
    above = [survey.bodies_down_to(model, model.jnt_bodyid[joint]) for joint in joints]
    legs = legs_of(model, _soles(model))
    return np.array([[bool(set(leg[:1]) & set(bodies)) for bodies in above] for leg in legs])


def joint_axes(model: Any, joints: Sequence[int]) -> np.ndarray:
    """[joints, 3], in the default pose: x is roll, y pitch and z yaw."""
    return survey.posed(model, model.key_qpos[0]).xaxis[list(joints)]


def lifts(model: Any, joints: Sequence[int], height: float) -> np.ndarray:
    """[feet, joints]: the change from the default pose that raises each foot by `height` metres,
    straight up and level, or as nearly as these joints can. Zero if they cannot do half of it."""
    changes = np.zeros((len(_soles(model)), len(joints)))
    for change, sole, in_leg in zip(changes, _soles(model), leg_joints(model, joints)):
        if in_leg.any() and height > 0:
            change[in_leg] = _lift(model, np.asarray(joints)[in_leg], sole[0], height)
    return changes


def _lift(model: Any, joints: np.ndarray, geom: int, height: float) -> np.ndarray:
    rest, at = model.key_qpos[0], model.jnt_qposadr[joints]
    data = survey.posed(model, rest)
    goal, level = data.geom_xpos[geom] + [0, 0, height], data.geom_xmat[geom].copy()

    def errors(angles: np.ndarray) -> np.ndarray:
        data.qpos[:] = rest
        data.qpos[at] = angles
        if model.neq:
            chains.close(model, data, joints.tolist())
        survey.place(model, data, data.qpos)
        return np.r_[
            (data.geom_xpos[geom] - goal) / height,
            0.3 * (data.geom_xmat[geom] - level),  # less, as a leg with no ankle must tilt its foot
            0.02 * (angles - rest[at]),
        ]

    ranges = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf])
    # A straight leg gets no shorter as it starts to bend, so try from a bent one too.
    middles = np.where(model.jnt_limited[joints], model.jnt_range[joints].mean(1), rest[at])
    starts = (rest[at], 0.7 * rest[at] + 0.3 * middles)
    found = [least_squares(errors, start, *ranges.T) for start in starts]
    best = min(found, key=lambda angles: float(np.square(errors(angles)).sum()))
    shortfall = -errors(best)[2]
    return (best - rest[at]) * (shortfall < 0.5)


def _soles(model: Any) -> list[list[int]]:
    return [[model.geom(name).id for name in foot] for foot in Layout.of(model).feet]
