"""Importing what a config names, and optional packages."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any

from pql_hydra.errors import InputError

_unnamed: dict[str, type] = {}  # classes that their module does not offer, such as a function's


def target_of(cls: type) -> str:
    """What `import_target` finds `cls` by, at least in this process."""
    target = f"{cls.__module__}:{cls.__qualname__}"
    if getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is not cls:
        target += f"@{id(cls):x}"
        _unnamed[target] = cls
    return target


def import_target(key: str, target: str, base: type) -> Any:
    """The subclass of `base` that `target`, written `package.module:Name`, names.

    Nothing else is returned, since a checkpoint may be what names it.
    """
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise InputError(f"{key}={target}: must look like package.module:ClassName.")
    try:
        module = None if target in _unnamed else importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(f"{key}={target}: {error}. Install it, or add it to PYTHONPATH.") from None
    found = _unnamed.get(target) or getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{key}={target}: {module_name} has no {base.__name__} class {name}.")
    return found


def import_for(task_id: str) -> str:
    """The id in `ID` or `MODULE:ID`, after importing the module that registers it."""
    module, _, name = task_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"task.id={task_id}: {error}. Add it to PYTHONPATH.") from None
    return name


def require(module: str, extra: str) -> Any:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {error.name}. In the pql_hydra checkout, run: "
            f'pip install ".[{extra}]"'
        ) from None


def installed(module: str) -> bool:
    """Whether a top-level package can be imported, without importing it."""
    return module in sys.modules or importlib.util.find_spec(module) is not None


def child_environment(**extra: str) -> dict[str, str]:
    """The environment for a Python child process that can import what this one can."""
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return {**os.environ, "PYTHONPATH": path, **extra}
