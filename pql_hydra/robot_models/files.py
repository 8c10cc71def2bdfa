"""The files that a model is made of, for a run's copy of them."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import mujoco

from pql_hydra.robot_models import urdf, xml_text
from pql_hydra.robot_models.reading import texts_of

FOLDERS = ("meshdir", "texturedir", "assetdir")
UNREAD_MESHES = (".dae", ".glb", ".gltf")  # by MuJoCo, so a copy would only take up space


def files_of(model: Path) -> list[Path]:
    """`model`, the files that it includes, and its meshes, textures and height fields."""
    texts = texts_of(model)
    paths = [*texts]
    if urdf.is_urdf(texts[model]):
        meshes = urdf.locate_meshes(model, xml_text.element_tree(texts[model])).values()
        paths += [mesh for mesh in meshes if mesh.suffix.lower() not in UNREAD_MESHES]
    else:
        spec = xml_text.parse(model, texts)
        paths += [model.parent / spec.meshdir / x.file for x in (*spec.meshes, *spec.hfields)]
        for texture in spec.textures:
            paths += [
                model.parent / spec.texturedir / x for x in (texture.file, *texture.cubefiles)
            ]
        # MuJoCo's list adds attached models, skins and flexes, but only from files in UTF-8.
        with contextlib.suppress(mujoco.FatalError, ValueError):
            paths += map(Path, mujoco.mju_getXMLDependencies(str(model)))
    found = {Path(os.path.abspath(path)) for path in paths}
    return sorted(path for path in found if path.is_file())


def movable_copy(file: Path, model: Path) -> bytes | None:
    """`file`, one of `model`'s, as it must read when they all move. None if that is as it is."""
    if file != model and file.suffix.lower() != ".xml":
        return None
    try:
        root = xml_text.element_tree(xml_text.read_text(file))
    except ExpatError:  # MuJoCo's parser allows more
        return None
    relocate = _relocate_urdf if root.tag == "robot" else _relocate_mjcf
    return ElementTree.tostring(root) if relocate(root, model) else None


def _relocate_urdf(robot: ElementTree.Element, model: Path) -> bool:
    """Names each mesh by its path from the model. Returns whether that changed any."""
    changed = False
    for mesh, file in urdf.locate_meshes(model, robot).items():
        relative = Path(os.path.relpath(file, model.parent)).as_posix()
        changed |= mesh.get("filename") != relative
        mesh.set("filename", relative)
    return changed


def _relocate_mjcf(root: ElementTree.Element, model: Path) -> bool:
    """Makes absolute paths relative. Returns whether there were any."""
    absolute = [
        (element, name)
        for element in root.iter()
        for name, value in element.items()
        if (name in FOLDERS or name.startswith("file")) and os.path.isabs(value)
    ]
    if not absolute:
        return False
    spec = xml_text.parse(model, texts_of(model))
    folders = dict.fromkeys(("mesh", "hfield", "skin", "flexcomp"), spec.meshdir)
    folders["texture"] = spec.texturedir
    for element, name in absolute:
        start = model.parent / folders.get(element.tag, "")
        element.set(name, os.path.relpath(element.attrib[name], start))
    return True
