"""A model's XML, in whichever encoding and under whichever name it was saved."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Mapping
from xml.etree import ElementTree
from xml.parsers import expat

import charset_normalizer
import mujoco

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
# MuJoCo allows more in these than XML does, such as "--" in a comment.
COMMENT_OR_DECLARATION = re.compile(r"<!--.*?(?:-->|\Z)|<\?xml.*?(?:\?>|\Z)", re.DOTALL)
INCLUDE = re.compile(r"""<include\s+file\s*=\s*["']([^"']+)""")


def read_text(file: Path) -> str:
    """Without comments. Each line keeps its number, for MuJoCo's messages."""
    match = charset_normalizer.from_bytes(file.read_bytes(), threshold=1, cp_isolation=ENCODINGS)
    text = re.sub(r"\r\n?", "\n", str(match.best() or ""))
    return COMMENT_OR_DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)


def included_files(model: Path, text: str, folder: Path) -> list[Path]:
    """Those that `text`, from a file in `folder`, names. MuJoCo looks beside `model` first."""
    found = []
    for name in INCLUDE.findall(text):
        places = (Path(os.path.abspath(start / name)) for start in (model.parent, folder))
        found += [place for place in places if place.is_file()][:1]
    return found


def element_tree(text: str) -> ElementTree.Element:
    """Namespaces are ignored, since a URDF's Gazebo tags often declare none."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(text, True)
    return builder.close()


def parse(model: Path, texts: Mapping[Path, str]) -> Any:
    """The MjSpec of `model`, with `texts` in place of those files' contents."""
    name = f"{model}.xml"  # MuJoCo picks its parser by the suffix
    contents = {str(file): text.encode() for file, text in texts.items() if file != model}
    try:
        return mujoco.MjSpec.from_file(name, include={name: texts[model].encode(), **contents})
    except ValueError as error:
        raise ValueError(str(error).replace(name, str(model))) from None
