"""The one way in for a robot's file, MJCF or URDF."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Container
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

from pql_hydra.errors import InputError
from pql_hydra.robot_models import meshes, size, urdf, xml_text
from pql_hydra.robot_models.notes import Note


@dataclass
class Source:
    """A file as an MjSpec that compiles, with a name on every body, joint and geom."""

    spec: Any
    speed_limits: dict[str, float] = field(default_factory=dict)
    fuses: bool = False  # links on fixed joints are to be merged, once they have been surveyed
    notes: list[Note] = field(default_factory=list)


def read(path: Any, revision: int) -> Source:
    model = Path(os.path.abspath(Path(str(path)).expanduser()))
    if not model.is_file():
        raise InputError(
            f"task.kwargs.model={path}: there is no such file. If the robot has moved, give that "
            "key its new path."
        )
    try:
        texts = texts_of(model, limited=revision > 1)
        if not texts[model].strip():
            raise InputError(f"Cannot load task.kwargs.model={path}: it is empty, or not text.")
        is_urdf = urdf.is_urdf(texts[model])
        if is_urdf:
            source = _read_urdf(model, texts[model], revision)
        else:
            source = Source(xml_text.parse(model, texts))
        if revision > 1:
            size.check_spec(model, source.spec)
        _name_parts(source.spec)
        incomplete = _compile(source, model)
    except InputError:
        raise
    except (ValueError, OSError, ExpatError) as error:
        raise InputError(f"Cannot load task.kwargs.model={path}: {error}".strip()) from None
    if is_urdf:
        urdf.hide_covered_shapes(source.spec, incomplete)
    return source


def texts_of(model: Path, limited: bool = False) -> dict[Path, str]:
    """Of `model` and the files that it includes. `limited` applies the limits of size."""
    texts: dict[Path, str] = {}
    waiting = [model]
    while waiting:
        file = waiting.pop()
        if file in texts:
            continue
        if limited:
            size.check_files(model, "XML", [*texts, file])
        texts[file] = xml_text.read_text(file)
        waiting += xml_text.included_files(model, texts[file], file.parent)
    if limited:
        size.check_text(model, "".join(texts.values()))
    return texts


def _read_urdf(model: Path, text: str, revision: int) -> Source:
    urdf.refuse_xacro(model, text)
    robot = xml_text.element_tree(text)
    for mesh, file in urdf.locate_meshes(model, robot).items():
        mesh.set("filename", str(file))
    if revision == 1:
        return Source(xml_text.parse(model, {model: ElementTree.tostring(robot, "unicode")}))
    notes = urdf.drop_zero_efforts(robot)
    urdf.keep_visuals(robot)
    spec = xml_text.parse(model, {model: ElementTree.tostring(robot, "unicode")})
    fuses = bool(spec.compiler.fusestatic)
    return Source(spec, urdf.speed_limits(robot), fuses, notes + urdf.complete(spec))


def _compile(source: Source, model: Path) -> set[str]:
    """Returns the bodies that had to do without a visual mesh."""
    try:
        source.spec.compile()
        return set()
    except ValueError:  # trying each mesh is slow, so it waits for a failure
        notes, incomplete = meshes.drop_unreadable(source.spec, model)
    source.notes += notes
    source.spec.compile()
    return incomplete


def _name_parts(spec: Any) -> None:
    """A name stays when numbers shift."""
    for kind in ("bodies", "joints", "geoms"):
        parts = getattr(spec, kind)
        unnamed = {f"_{kind}_{number}": x for number, x in enumerate(parts) if not x.name}
        require_free(spec, kind, unnamed)
        for name, part in unnamed.items():
            part.name = name


def require_free(spec: Any, kind: str, ours: Container[str]) -> None:
    for part in getattr(spec, kind):
        if part.name in ours:
            raise InputError(
                f"One of the {kind} in task.kwargs.model is named {part.name}, and the task needs "
                "that name for a part of its own. Rename it."
            )
