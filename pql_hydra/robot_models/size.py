"""Refuses a model that is far larger than any robot, before the slow parsing and compiling."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterable

from pql_hydra.errors import InputError

MOST = {
    "bodies": 1000,
    "joints": 250,
    "geoms": 5000,
    "XML elements": 50_000,
    "megabytes of XML": 20,
    "megabytes of meshes": 500,
}
KIND_OF_TAG = {"body": "bodies", "link": "bodies", "geom": "geoms", "geometry": "geoms"}
TAG = re.compile(r"<(/?)([\w:]+)([^<>]*)")


def check_count(model: Path, kind: str, count: int) -> None:
    if count > MOST[kind]:
        raise InputError(
            f"task.kwargs.model={model} has {count:,} {kind}, and at most {MOST[kind]:,} are "
            "taken. Give a file with only the robot in it."
        )


def check_files(model: Path, kind: str, files: Iterable[Path]) -> None:
    total = sum(file.stat().st_size for file in files if file.is_file())
    check_count(model, f"megabytes of {kind}", total // 10**6)


def check_text(model: Path, text: str) -> None:
    """Counts what the text would make, as MuJoCo expands <replicate> while it parses."""
    counts, copies = {"bodies": 0, "geoms": 0, "XML elements": 0}, [1]
    for closing, tag, attributes in TAG.findall(text):
        if closing:
            if tag == "replicate":
                copies = copies[:-1] or [1]
            continue
        counts["XML elements"] += copies[-1]
        if tag in KIND_OF_TAG:
            counts[KIND_OF_TAG[tag]] += copies[-1]
        elif tag == "replicate" and not attributes.endswith("/"):
            given = re.search(r"count\s*=\s*.\s*(\d{1,18})", attributes)
            copies.append(copies[-1] * int(given[1] if given else 1))
    for kind, count in counts.items():
        check_count(model, kind, count)


def check_spec(model: Path, spec: Any) -> None:
    check_count(model, "bodies", len(spec.bodies) - 1)
    check_count(model, "joints", len(spec.joints))
    check_count(model, "geoms", len(spec.geoms))
    check_files(model, "meshes", {model.parent / spec.meshdir / x.file for x in spec.meshes})
