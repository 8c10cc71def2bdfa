"""Reading and writing YAML config files, within limits."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any, Mapping

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.cli.hydra_access import hydra_errors, plain
from pql_hydra.config.references import check_references
from pql_hydra.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_NODES = 5000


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
        _check_structure(data, path)
        values: Any = OmegaConf.to_container(OmegaConf.load(io.BytesIO(data)))
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path} is not UTF-8 text ({error.reason} at byte {error.position}). Save it as UTF-8."
        ) from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} is not a valid YAML config.{_hint(data)}\n{error}") from None
    return values


def _hint(data: bytes) -> str:
    """Names the invisible characters that may be the cause."""
    if "\N{NO-BREAK SPACE}".encode() in data:
        return " It has no-break spaces, as pasted text often does: retype them."
    return " Indent with spaces, not tabs." if b"\t" in data else ""


def _check_structure(data: bytes, path: Path) -> None:
    """Counts nodes as aliases would expand them, before anything expands them."""
    nodes, sizes = 0, {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, yaml.SafeLoader):
        is_root = isinstance(event, yaml.NodeEvent) and not nodes
        if is_root and not isinstance(event, yaml.MappingStartEvent):
            break
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_NODES  # an alias inside its own anchor never ends
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = nodes - start
        elif isinstance(event, yaml.AliasEvent):
            nodes += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            nodes += 1
        if len(open_nodes) > MAX_DEPTH or nodes > MAX_NODES:
            raise InputError(
                f"{path} is too complex: a config may nest {MAX_DEPTH} deep and hold "
                f"{MAX_NODES:,} keys and values."
            )
    if not nodes:
        raise InputError(
            f"{path} must hold lines of the form `key: value`, such as `algo: tqc`.{_hint(data)}"
        )


def dump_yaml(values: Mapping[str, Any]) -> str:
    """YAML that reads back with the same types, and with `${...}` in text still text."""
    return OmegaConf.to_yaml(OmegaConf.create(escaped(values)))


def read_saved_config(path: Path) -> dict[str, Any]:
    """What `dump_yaml` was given."""
    check_references(values := read_yaml(path))
    with hydra_errors():
        return plain(OmegaConf.create(values))


def escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
