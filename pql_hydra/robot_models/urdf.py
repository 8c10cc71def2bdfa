"""What a URDF needs before and after MuJoCo's parser."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Iterator
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing

HIDDEN_GROUP = 3
LEAST_MASS, LEAST_RADIUS = 1e-3, 0.01  # of the ball that stands in for a missing mass or inertia


def is_urdf(text: str) -> bool:
    first = re.search(r"<([A-Za-z][\w:]*)", text)
    return bool(first and first[1] == "robot")


def refuse_xacro(model: Path, text: str) -> None:
    if re.search(r"""<xacro:|=\s*["'][^"'<>]*\$\{""", text):
        expanded = model.name.split(".")[0] + "_expanded.urdf"
        raise InputError(
            f"task.kwargs.model={model} is a Xacro template. Expand it, and give the result: "
            f"pip install xacro && xacro {model} -o {model.with_name(expanded)}"
        )


def locate_meshes(model: Path, robot: Element) -> dict[Element, Path]:
    """The file of each <mesh> that can be found. Takes `meshdir` and `strippath` out of `robot`."""
    folder, strip = "", False
    for compiler in robot.findall("mujoco/compiler"):
        assets = compiler.attrib.pop("assetdir", folder)
        folder = compiler.attrib.pop("meshdir", assets)
        strip = compiler.attrib.pop("strippath", "false") == "true"
    found = {}
    for mesh in robot.findall("link/*/geometry/mesh"):
        places = _places(model.parent, folder, strip, mesh.get("filename", ""))
        if file := next(filter(None, map(_in_any_case, places)), None):
            found[mesh] = Path(os.path.abspath(file))
    return found


def _places(home: Path, meshdir: str, strip: bool, filename: str) -> Iterator[Path]:
    """Where a mesh may be, the likeliest first."""
    filename = re.sub(r"^file://", "", filename.replace("\\", "/"))
    name = filename.rpartition("/")[2]
    yield home / meshdir / (name if strip else filename)
    yield home / filename
    if packaged := re.match(r"(?:package://|model://|\$\(find )([^/)]+)\)?/(.*)", filename):
        package, inside = packaged.groups()
        for folder in (home, *home.parents):
            yield folder / package / inside
        for folder in (home, *list(home.parents)[:2]):  # the package's folder has another name
            yield folder / inside
        for variable, below in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
            for prefix in filter(None, os.environ.get(variable, "").split(os.pathsep)):
                yield Path(prefix, below, package, inside)
    if meshdir:
        yield home / meshdir / name


def _in_any_case(file: Path) -> Path | None:
    """A URDF from Windows may say base.STL for base.stl."""
    if os.path.isfile(file):
        return file
    names = sorted(os.listdir(file.parent)) if os.path.isdir(file.parent) else []
    return next((file.parent / x for x in names if x.lower() == file.name.lower()), None)


def keep_visuals(robot: Element) -> None:
    """For video. By default MuJoCo's parser skips them."""
    parent = robot
    for tag in ("mujoco", "compiler"):
        child = parent.find(tag)
        parent = SubElement(parent, tag) if child is None else child
    parent.set("discardvisual", "false")


def speed_limits(robot: Element) -> dict[str, float]:
    """MuJoCo's parser skips these. Exporters write 0 for none."""
    limits = {
        joint.get("name", ""): float(limit.get("velocity") or 0)
        for joint in robot.findall("joint")
        for limit in joint.findall("limit")
    }
    return {name: limit for name, limit in limits.items() if 0 < limit < np.inf}


def drop_zero_efforts(robot: Element) -> list[Note]:
    names = []
    for joint in robot.findall("joint"):
        for limit in joint.findall("limit[@effort]"):
            if float(limit.get("effort") or 0) <= 0:
                del limit.attrib["effort"]
                names += [joint.get("name", "")] if joint.get("type") != "fixed" else []
    text = f"An effort of 0 is taken as not given, for {listing(names)}. Set torque_limit."
    return [Note("replaced", text, warns=True)] if names else []


def complete(spec: Any) -> list[Note]:
    """Frees the root link, names each shape after its link, and makes the inertias usable."""
    spec.compiler.fusestatic = False
    for root in spec.worldbody.bodies:
        if not root.joints:
            root.add_freejoint()
    taken = {geom.name for geom in spec.geoms}
    for body in spec.bodies[1:]:
        unnamed = [geom for geom in body.geoms if geom.contype and not geom.name]
        for number, geom in enumerate(unnamed):
            name = body.name if len(unnamed) == 1 else f"{body.name}_{number}"
            if name not in taken:
                geom.name = name
                taken.add(name)
    return _mend_inertias(spec)


def _mend_inertias(spec: Any) -> list[Note]:
    guessed, mended = [], []
    for body in spec.bodies[1:]:
        if body.mass > 0:
            mended += [body.name] if _mend_inertia(body) else []
        elif not body.joints or _welded_mass(body) > 0:
            for geom in body.geoms:  # to URDF it has no mass, and MuJoCo would fill it with water
                geom.density = 0
        else:
            guessed.append(body.name)
            if body.explicitinertial or not any(geom.contype for geom in body.geoms):
                body.explicitinertial, body.mass, body.ipos = True, LEAST_MASS, [0, 0, 0]
                _mend_inertia(body)
    texts = {
        "These links move but have no mass. Each gets its shapes' as water, or 1 g": guessed,
        "These links have an inertia that no body can have, and get a near one": mended,
    }
    return [Note("replaced", f"{text}: {listing(x)}.", True) for text, x in texts.items() if x]


def _welded_mass(body: Any) -> float:
    return body.mass + sum(_welded_mass(child) for child in body.bodies if not child.joints)


def _mend_inertia(body: Any) -> bool:
    """Changes the principal moments as little as it can. Returns whether it had to."""
    entries = np.r_[body.inertia, 0, 0, 0] if np.isnan(body.fullinertia[0]) else body.fullinertia
    moments, axes = np.linalg.eigh(entries[[0, 3, 4, 3, 1, 5, 4, 5, 2]].reshape(3, 3))
    if moments[0] > 1e-14 and moments[0] + moments[1] >= moments[2]:
        return False
    moments = moments.clip(0.4 * body.mass * LEAST_RADIUS**2)
    moments[2] = min(moments[2], 0.999 * (moments[0] + moments[1]))
    body.inertia = [0, 0, 0]
    body.fullinertia = (axes * moments @ axes.T).ravel()[[0, 4, 8, 1, 2, 5]]
    return True


def hide_covered_shapes(spec: Any, incomplete: set[str]) -> None:
    """A link is drawn by its visuals or, where some are missing, by its collision shapes."""
    for body in spec.bodies[1:]:
        if body.name not in incomplete and any(not geom.contype for geom in body.geoms):
            for geom in body.geoms:
                if geom.contype:
                    geom.group = HIDDEN_GROUP
