"""Finds a robot's feet, legs and wheels. A foot is a list of geoms, the lowest first."""

from __future__ import annotations

import re
from typing import Any, Mapping, Sequence

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models import survey
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing, matching

# Shares of the standing height, above the lowest point.
SOLE = 0.03  # a geom that is this near to it is part of the same sole
STANDING = 0.1  # a limb that ends this near to the ground is a leg
LEFT = re.compile(r"left|(^|_)(l|lf|lh|fl|hl|rl)(_|$)", re.IGNORECASE)
AXES = {"+x": (1, 0), "+y": (0, 1), "-x": (-1, 0), "-y": (0, -1)}


def named_feet(model: Any, lows: Mapping[int, float], pattern: Any, owners: Any) -> list[list[int]]:
    """What matches, with one foot for each of the bodies' `owners`."""
    geoms = {geom: model.geom(geom).name for geom in lows}
    bodies = {geom: model.body(model.geom_bodyid[geom]).name for geom in lows}
    is_list = isinstance(pattern, (list, tuple))
    if is_list and set(map(str, pattern)) <= set(geoms.values()):
        found = [geom for geom, name in geoms.items() if name in map(str, pattern)]
    else:
        named = [{k: x for k, x in g.items() if not x.startswith("_")} for g in (geoms, bodies)]
        expression = "|".join(map(str, pattern)) if is_list else pattern
        found = matching("task.kwargs.feet", expression, *named)
    if not found:
        raise InputError(
            f"task.kwargs.feet={pattern} matches no geom or body that can touch the floor. Lowest "
            f"first, the geoms are: {listing(geoms.values())}. "
            f"The bodies: {listing(bodies.values())}."
        )
    owner = {geom: int(owners[model.geom_bodyid[geom]]) for geom in found}
    return [[x for x in found if owner[x] == body] for body in sorted(set(owner.values()))]


def standing_feet(
    model: Any, data: Any, lows: Mapping[int, float], reach: float = STANDING
) -> list[list[int]]:
    """The soles of the limbs that end near the lowest point: within `reach` times the standing
    height."""
    floor = min(lows.values())
    height = data.subtree_com[survey.ROOT, 2] - floor
    links: dict[int, list[int]] = {}
    for geom, low in lows.items():
        if low < floor + reach * height:
            links.setdefault(int(model.body_weldid[model.geom_bodyid[geom]]), []).append(geom)
    above = {body for link in links for body in survey.bodies_down_to(model, link)[:-1]}
    feet = []
    for link, geoms in sorted(links.items()):
        lowest = geoms[0]
        # A foot with a jointed toe touches the ground too, where an ankle does not.
        if link not in above or lows[lowest] < floor + 0.01 * height:
            alike = (model.geom_size == model.geom_size[lowest]).all(1)  # a raised heel's spheres
            feet.append([x for x in geoms if alike[x] or lows[x] < lows[lowest] + SOLE * height])
    belly = min((lows[geom] for geom in links.get(survey.ROOT, [])), default=np.inf)
    if not feet or belly < floor + STANDING * height:
        raise InputError(
            "In its default pose the robot rests on its trunk, so its feet cannot be told. Give "
            "task.kwargs.pose, with angles in which it stands, or task.kwargs.keyframe. The "
            f"joints: {listing(model.joint(j).name for j in survey.simple_joints(model))}."
        )
    return feet


def require_standing(
    model: Any, lows: Mapping[int, float], floor: float, height: float, pattern: Any
) -> None:
    if height <= 0 or min(lows.values()) < floor - STANDING * height:
        lowest = listing(
            name
            for geom in lows
            for name in (model.geom(geom).name, model.body(model.geom_bodyid[geom]).name)
        )
        raise InputError(
            f"In the default pose, task.kwargs.feet={pattern} is not what the robot stands on. "
            f"Lowest first, its parts are: {lowest}."
        )


def legs_of(model: Any, feet: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each foot's bodies, from the hip down. A waist that several legs hang from is in none."""
    paths = [survey.bodies_down_to(model, model.geom_bodyid[foot[0]])[1:] for foot in feet]
    ends = {tuple(a) for a in paths if not any(a != b and a == b[: len(a)] for b in paths)}
    return [[body for body in path if sum(body in x for x in ends) == 1] for path in paths]


def hinges_of(model: Any, bodies: Sequence[int]) -> list[int]:
    on_them = np.isin(model.jnt_bodyid, bodies)
    return np.flatnonzero(on_them & (model.jnt_type == survey.HINGE)).tolist()


def wheel_radii(model: Any, qpos: np.ndarray, feet: Sequence[Sequence[int]]) -> dict[int, float]:
    """By joint. A wheel is a foot that rotates freely about a level axis, and is round about it."""
    radii, data = {}, survey.posed(model, qpos)
    for foot in feet:
        for joint in hinges_of(model, [model.body_weldid[model.geom_bodyid[foot[0]]]])[-1:]:
            limited = model.jnt_limited[joint] and np.ptp(model.jnt_range[joint]) < 8 * np.pi
            if limited or abs(data.xaxis[joint, 2]) > 0.7:
                continue
            rotated, depths = qpos.copy(), []
            for angle in range(6):  # in radians, so that no polygon passes for a circle
                rotated[model.jnt_qposadr[joint]] = angle
                survey.place(model, data, rotated)
                low = min(survey.lowest_points(model, data, foot).values())
                depths.append(data.xanchor[joint, 2] - low)
            survey.place(model, data, qpos)
            if np.ptp(depths) < 0.1 * np.mean(depths):
                radii[joint] = float(np.mean(depths))
    return radii


def doubts_about_forward(model: Any, data: Any, feet: Sequence[Sequence[int]]) -> list[Note]:
    """For a robot that is taken to face +x: what its names or its knees say against that."""
    positions = np.array([data.geom_xpos[foot[0], :2] for foot in feet])
    left = np.array([bool(LEFT.search(model.body(model.geom_bodyid[x[0]]).name)) for x in feet])
    if left.any() and not left.all():
        x, y = positions[left].mean(0) - positions[~left].mean(0)
        axis = max(AXES, key=lambda name: np.dot(AXES[name], (y, -x)))
        if axis == "+x":
            return []
        evidence = f"the names of its legs say {axis}. If so, give task.kwargs.forward={axis}"
    elif all(_swings_sideways(model, data, *pair) for pair in zip(feet, legs_of(model, feet))):
        evidence = "its legs swing along y. Give task.kwargs.forward=+y or -y"
    else:
        return []
    return [Note("check", f"Forward is taken to be +x, but {evidence}.", warns=True)]


def _swings_sideways(model: Any, data: Any, foot: Sequence[int], leg: Sequence[int]) -> bool:
    hinges = hinges_of(model, leg)
    about_x, about_y, _ = (abs(data.xaxis[hinges]) > 0.9).sum(0)
    if about_x <= about_y:
        return False
    reach = data.geom_xpos[foot[0]] - data.xanchor[hinges[0]]
    return bool(np.hypot(*reach[:2]) < -0.5 * reach[2])  # unlike an insect's, which sprawl
