"""Reading a run whose files may be damaged. Importing this imports no torch.

Damage is named, only the damaged part is skipped, and the message says what is still usable.
"""

from __future__ import annotations

import contextlib
import importlib
import logging
import shlex
import sys
from pathlib import Path
from typing import Any, Collection

from pql_hydra.config.schema import Config
from pql_hydra.config.yaml_file import read_saved_config
from pql_hydra.envs.registry import SHIPPED
from pql_hydra.errors import InputError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runs.resumed_config import CHANGEABLE, MOVABLE
from pql_hydra.settings import flatten
from pql_hydra.storage.migration import upgraded_config

log = logging.getLogger(__name__)


def read_saved(file: Path) -> dict[str, Any]:
    """A checkpoint's content."""
    # Only torch can tell which simulator the checkpoint needs, and for some that is too late.
    for backend in SHIPPED if "torch" not in sys.modules else ():
        for module in backend.import_first:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
    from pql_hydra.storage.checkpoint import read_checkpoint

    return read_checkpoint(file)


def intact(file: Path) -> dict[str, Any] | None:
    """A run's checkpoint, unless it is missing or damaged."""
    with contextlib.suppress(InputError):
        if file.is_file() and "engine" in (content := read_saved(file)):
            return content
    return None


def alternative(file: Path, usage: str) -> str:
    """A sentence that offers the run's other checkpoint, or nothing. `usage` ends in `KEY=`."""
    other = {"latest.pt": "best.pt", "best.pt": "latest.pt"}.get(file.name)
    content = other and intact(file.with_name(other))
    if not (other and content):
        return ""
    start, _, key = usage.rpartition(" ")
    steps, argument = content["engine"]["counters"]["env_steps"], f"{key}{file.with_name(other)}"
    return f" {other}, from step {steps:,}, is intact. To use it: {start} {shlex.quote(argument)}"


def saved_config(folder: RunFolder) -> tuple[dict[str, Any], bool]:
    """The run's config, and whether config.yaml was fit to give it."""
    try:
        values = upgraded_config(read_saved_config(folder.config), unmarked=2)
        Config.parse(values)
        return values, True
    except InputError as error:
        state = "damaged" if folder.config.exists() else "missing"
        problem = f"{folder.config} is {state} ({str(error).splitlines()[0].rstrip('.')})"
    for file in (folder.latest, folder.best):
        if content := intact(file):
            log.warning("%s. Using the copy in %s.", problem, file.name)
            return content["config"], False
    raise InputError(f"{problem}, and no checkpoint holds a copy.")


def require_agreement(
    folder: RunFolder, values: dict[str, Any], trained_with: dict[str, Any], typed: Collection[str]
) -> None:
    """A changed digit leaves config.yaml valid. Only the checkpoint's copy shows it."""
    now = dict(flatten(values))
    free = (*CHANGEABLE, *typed, *MOVABLE, "resume", "sim.name", "topology.name", "logger.name")
    for key, was in flatten(trained_with):
        if key not in free and repr(now.get(key)) != repr(was) and now.get(key) != was:
            raise InputError(
                f"{folder.config} has {key}={now.get(key)}, but the run was trained with {was}. If "
                f"the file is damaged, delete it, and the checkpoint's copy is used. If you made "
                f"that change, confirm it by adding {key}={now.get(key)} to the command."
            )
