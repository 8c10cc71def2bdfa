"""Reading and writing YAML config files, within limits."""

from __future__ import annotations

import io
import re
from itertools import chain
from pathlib import Path
from typing import Any, Iterator, Mapping

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.cli.hydra_access import escaped, hydra_errors, plain
from pql_hydra.errors import InputError
from pql_hydra.settings import flatten

MAX_BYTES, MAX_DEPTH, MAX_NODES = 256 * 1024, 16, 5000
MAX_REFERENCES, MAX_CHARACTERS, MAX_CHAIN = 2000, 2**20, 32
REFERENCE = re.compile(r"(?<!\\)\$\{(?:oc\.select:)? *([\w.-]+)(?![\w.:-])")  # not ${now:...}


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys in a UTF-8 or UTF-16 file, with any `${...}` left as written."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES // 1024} KiB allowed for a config.")
    try:
        root = yaml.compose(data, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            example = "lines of the form `key: value`, such as `algo: tqc`"
            raise InputError(f"{path} must hold {example}.{_hint(data)}")
        _count_nodes(root, 1)
        values: Any = OmegaConf.to_container(OmegaConf.load(io.BytesIO(data)))
    except InputError:
        raise
    except (RecursionError, OverflowError):
        raise InputError(
            f"{path} is too complex: a config may nest {MAX_DEPTH} deep and hold "
            f"{MAX_NODES:,} keys and values."
        ) from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path} is not UTF-8 text ({error.reason} at byte {error.position}). Save it as UTF-8."
        ) from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise InputError(f"{path} is not a valid YAML config.{_hint(data)}\n{error}") from None
    return values


def _hint(data: bytes) -> str:
    """Names the invisible characters that may be the cause."""
    if "\N{NO-BREAK SPACE}".encode() in data:
        return " It has no-break spaces, as pasted text often does: retype them."
    return " Indent with spaces, not tabs." if b"\t" in data else ""


def _count_nodes(node: yaml.Node, depth: int) -> int:
    """As aliases would expand them. Raises OverflowError as soon as a limit is passed."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    count = 1
    for child in chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value:
        if depth > MAX_DEPTH or (count := count + _count_nodes(child, depth + 1)) > MAX_NODES:
            raise OverflowError
    return count


def check_references(config: Any) -> None:
    """Refuses `${...}` that multiply, which OmegaConf would follow without limit."""
    texts = {key: str(value) for key, value in flatten(config)}
    followed = characters = 0
    for start in sorted(texts, key=lambda key: -texts[key].count("${")):  # the likely cause first
        pending = [(start, texts[start], 0)]
        while pending:
            key, text, depth = pending.pop()
            names = REFERENCE.findall(text)
            followed, characters = followed + len(names), characters + len(text)
            if depth > MAX_CHAIN:
                raise InputError(f"{start}: ${{...}} may chain {MAX_CHAIN} deep, in no circle.")
            if followed > MAX_REFERENCES or characters > MAX_CHARACTERS:
                raise InputError(
                    f"{start}: its ${{...}} references multiply. A config may follow "
                    f"{MAX_REFERENCES:,} of them, and come to {MAX_CHARACTERS:,} characters."
                )
            for name in names:
                pending += [(*found, depth + 1) for found in _referred(texts, key, name)]


def _referred(texts: Mapping[str, str], source: str, name: str) -> Iterator[tuple[str, str]]:
    """The keys and texts that `${name}` stands for, in the value of `source`."""
    if dots := len(name) - len(name.lstrip(".")):  # each goes up a level
        name = ".".join([*source.split(".")[:-dots], name[dots:]])
    for key, text in texts.items():
        if f"{key}.".startswith(f"{name}."):
            yield key, text
        elif name.startswith(f"{key}.") and text.startswith("${"):  # a.x is b.x, if a is ${b}
            yield key, text.replace("}", name[len(key) :] + "}")


def dump_yaml(values: Mapping[str, Any]) -> str:
    """YAML that reads back with the same types, and with `${...}` in text still text."""
    return OmegaConf.to_yaml(OmegaConf.create(escaped(values)))


def read_saved_config(path: Path) -> dict[str, Any]:
    """What `dump_yaml` was given."""
    check_references(values := read_yaml(path))
    with hydra_errors():
        return plain(OmegaConf.create(values))
