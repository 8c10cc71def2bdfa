"""Where a saved run's task clipped its policy's actions. That is at the `clip` of an action term of
mjlab or Isaac Lab, or where a run that release 0.1.0 started has wider bounds than its task."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Mapping

from pql_hydra.config.schema import Config
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.action_bounds import CLIPPED_AT, WITHIN_LIMITS, Limits, class_limit, limits_of
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.registry import backend_of
from pql_hydra.errors import InputError
from pql_hydra.imports import import_target
from pql_hydra.runs.loading import saved_backend
from pql_hydra.tasks.base import Task
from pql_hydra.tasks.manipulation.hands import Hand
from pql_hydra.tasks.term_task import TermTask

ASK = (
    "Give the range that the task applied as action_low=LOW action_high=HIGH. "
    "If it clips nothing, that is the run's own."
)


def saved_limits(content: Mapping[str, Any], checkpoint: Path, spec: EnvSpec) -> Limits | None:
    """None if the task applied every action as it was."""
    if CLIPPED_AT in spec.facts:
        limits = Limits(*spec.facts[CLIPPED_AT])
        return limits if limits.exceeded_by(spec) else None
    if "config" not in content or spec.facts.get(WITHIN_LIMITS):
        return None
    config = Config.parse(content["config"])
    given = config.task.action_low is not None or config.task.action_high is not None
    cls = _task_class(config)
    if cls is not None and (limit := class_limit(cls)) is not None:
        limits = Limits.symmetric(spec.facts.get("action_limit", limit), spec.action_dim)
    elif not given or config.sim.name in ("isaaclab", "mjlab"):
        return None
    elif config.sim.name == "isaacgym":  # which is too large to start for this
        limits = Limits.symmetric(1.0, spec.action_dim)._replace(clipped=False)
    else:
        limits = _limits_when_built(content, checkpoint)
    if not (wider := limits.exceeded_by(spec)):
        return None
    if not limits.clipped:
        i = wider[0]
        raise InputError(
            f"The run gave action {i} the range [{spec.action_low[i]:g}, {spec.action_high[i]:g}], "
            f"but its task's own is [{limits.low[i]:g}, {limits.high[i]:g}]. {ASK}"
        )
    return limits


def observes_unclipped_action(content: Mapping[str, Any]) -> bool:
    """A task of terms keeps the action as it came, as mjlab and Isaac Lab do. Only the hands
    replace it by the clipped one."""
    if CLIPPED_AT in content["spec"].get("facts", {}):
        return True
    cls = _task_class(Config.parse(content["config"])) if "config" in content else None
    return cls is not None and issubclass(cls, TermTask) and not issubclass(cls, Hand)


def _task_class(config: Config) -> Any:
    """None too if it is a user's that is not installed here, which exporting does not need."""
    with contextlib.suppress(InputError):
        if backend_of(config.task, config.sim).family == "mujoco":
            return import_target("task.target", str(config.task.target), Task)
    return None


def _limits_when_built(content: Mapping[str, Any], checkpoint: Path) -> Limits:
    try:
        backend = saved_backend(content, checkpoint)
        backend.evaluating = True
        with contextlib.closing(guarded(backend, lambda: backend.make(1, "cpu"), 0)) as env:
            return limits_of(env, backend)
    except InputError as error:
        raise InputError(
            "The run set its own action bounds, and its task cannot be built to see whether it "
            f"applied them. {error}\n{ASK}"
        ) from None
