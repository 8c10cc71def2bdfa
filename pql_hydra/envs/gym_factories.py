"""A function that makes a Gymnasium environment, as a task. Importing this imports no torch."""

from __future__ import annotations

import inspect
import re
import sys
import uuid
from typing import Any, Callable

from pql_hydra.errors import InputError
from pql_hydra.imports import require

NAMESPACE = "factory"
NO_FACTORY = (
    "This run's environments came from a function, which only the program that trained it has. "
    "There, use TQC.load(RUN, task=THE_FUNCTION). For the commands, register it with Gymnasium "
    "and train with task=gym task.id=MODULE:ID."
)
_ids: dict[int, str] = {}  # by the function's identity, which Gymnasium's registry keeps alive


def is_factory(task: Any) -> bool:
    """A Gymnasium environment's class is one too."""
    if not isinstance(task, type):
        return callable(task)
    return "gymnasium" in sys.modules and issubclass(task, sys.modules["gymnasium"].Env)


def is_factory_id(task_id: str | None) -> bool:
    return bool(re.fullmatch(rf"{NAMESPACE}/\w+-[0-9a-f]{{8}}-v0", task_id or ""))


def register_factory(factory: Callable[[], Any]) -> str:
    """Its id in this process. No other process has that id, as another function of the same name
    could make another task."""
    gymnasium = require("gymnasium", "gym")

    def make(**kwargs: Any) -> Any:
        try:
            inspect.signature(factory).bind(**kwargs)
        except TypeError as error:
            raise InputError(f"task is called with task.kwargs={kwargs}: {error}.") from None
        env = factory(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"task must make one gymnasium.Env, not a {type(env).__name__}.")
        return env

    if id(factory) not in _ids:
        name = re.sub(r"\W", "", getattr(factory, "__name__", type(factory).__name__))
        _ids[id(factory)] = f"{NAMESPACE}/{name}-{uuid.uuid4().hex[:8]}-v0"
        gymnasium.register(_ids[id(factory)], entry_point=make)
    return _ids[id(factory)]
