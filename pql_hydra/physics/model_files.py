"""The files that a MuJoCo model is made of."""

from __future__ import annotations

import os
from pathlib import Path
from xml.etree import ElementTree

import mujoco

FOLDERS = ("meshdir", "texturedir", "assetdir")


def files_of(model: Path) -> list[Path]:
    """`model`, the files that it includes, and its meshes, textures and height fields."""
    spec = mujoco.MjSpec.from_file(str(model))
    # MuJoCo's list also has places where it merely looks, and lacks a URDF's meshes.
    paths = [model, *mujoco.mju_getXMLDependencies(str(model))]
    paths += [model.parent / spec.meshdir / mesh.file for mesh in spec.meshes]
    found = {Path(os.path.abspath(path)) for path in paths}
    return sorted(path for path in found if path.is_file())


def without_absolute_paths(file: Path, model: Path) -> bytes | None:
    """`file`, one of `model`'s, as it must read when they all move. None if that is as it is."""
    if file != model and file.suffix.lower() != ".xml":
        return None
    try:
        root = ElementTree.parse(file).getroot()
    except ElementTree.ParseError:  # MuJoCo's parser allows more
        return None
    absolute = [
        (element, name)
        for element in root.iter()
        for name, value in element.items()
        if (name in FOLDERS or name.startswith("file")) and os.path.isabs(value)
    ]
    if not absolute:
        return None
    spec = mujoco.MjSpec.from_file(str(model))
    folders = dict.fromkeys(("mesh", "hfield", "skin", "flexcomp"), spec.meshdir)
    folders["texture"] = spec.texturedir
    for element, name in absolute:
        start = model.parent / folders.get(element.tag, "")
        element.set(name, os.path.relpath(element.attrib[name], start))
    return ElementTree.tostring(root)
