"""Writes a task as an option of the `task` group, for its user to edit."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

from pql_hydra.config.yaml_file import dump_yaml
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError
from pql_hydra.storage.files import write_text

#: Besides `kwargs`, the keys that make a robot's task what it is.
KEYS = ("target", "revision", "history", "randomize", "action_low", "action_high", "value_limit")


def check_task_path(path: Path) -> None:
    if path.suffix != ".yaml" or path.parent.name != "task":
        raise InputError(
            f"--write-task {path}: give DIR/task/NAME.yaml, such as cfg/task/Go2.yaml."
        )
    if path.stem.lower() in ("velocity", "track"):
        raise InputError(
            f"--write-task {path}: the file builds on Velocity or Track, so name it otherwise."
        )
    if path.exists():
        raise InputError(f"--write-task {path}: it exists. Remove it, or give another name.")


def write_task(path: Path, task: TaskSettings, kwargs: Mapping[str, Any]) -> str:
    """`kwargs` go on top of the task's own. Returns the command that trains it."""
    shipped = "Track" if "motion" in task.kwargs else "Velocity"
    values = {"defaults": [shipped, "_self_"], "name": path.stem}
    values.update({key: getattr(task, key) for key in KEYS})
    kept = {key: value for key, value in task.kwargs.items() if key not in kwargs}
    command = f"python -m pql_hydra.train --config-dir {path.parent.parent} task={path.stem}"
    text = dump_yaml({**values, "kwargs": {**kept, **kwargs}})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, f"# {command}\n{text}")
    return command
