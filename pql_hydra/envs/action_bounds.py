"""The bounds that a policy is given, and the limits at which its task clips an action.

A policy whose bounds are wider than those limits asks for more than it gets. Training hides that,
and a robot would obey it.
"""

from __future__ import annotations

import dataclasses
import logging
import math
from typing import Any, NamedTuple, Sequence

from pql_hydra.core.env import Env
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.boundary import Boundary
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.errors import InputError

#: A fact of a spec whose bounds the user gave, if they lie within the task's limits.
WITHIN_LIMITS = "bounds_within_limits"
#: A fact of a spec whose task clips actions somewhere within its bounds: [low, high].
CLIPPED_AT = "actions_clipped_at"
ACTING_METHODS = {"step", "act", "targets", "controls"}
ROUNDING = 1e-6  # relative, as a limit may be a float32
HUGE_ACTION_BOUND = 100.0
log = logging.getLogger(__name__)


class Limits(NamedTuple):
    low: Sequence[float]
    high: Sequence[float]
    #: False for bounds that a task only declares: its code may or may not clip at them.
    clipped: bool = True

    @classmethod
    def symmetric(cls, limit: float, actions: int) -> Limits:
        return cls((-limit,) * actions, (limit,) * actions)

    def exceeded_by(self, spec: EnvSpec) -> list[int]:
        """The actions whose bounds in `spec` are wider."""
        rows = zip(spec.action_low, spec.action_high, self.low, self.high)
        return [
            index
            for index, (low, high, least, most) in enumerate(rows)
            if low < least - ROUNDING * abs(least) or high > most + ROUNDING * abs(most)
        ]


def for_each_action(key: str, given: Sequence[float], actions: int) -> tuple[float, ...]:
    if len(given) not in (1, actions):
        raise InputError(f"{key}={given}: must be one number, or {actions}.")
    return tuple(given) * (actions // len(given))


def class_limit(cls: type) -> float | None:
    """A task class's `action_limit`, unless a user's subclass has since changed how it acts."""
    for base in cls.__mro__:
        if "action_limit" in vars(base):
            return vars(base)["action_limit"]
        if ACTING_METHODS & vars(base).keys() and not base.__module__.startswith("pql_hydra."):
            break
    return None


def limits_of(env: Env, backend: Backend) -> Limits:
    """`env` is as its backend made it, in this process."""
    spec = env.spec
    inner: Any = env.env if isinstance(env, Boundary) else env
    if backend.name in ("isaaclab", "mjlab"):  # their bounds are our own guess
        return Limits.symmetric(math.inf, spec.action_dim)
    if backend.name == "isaacgym":
        return Limits.symmetric(float(getattr(inner.task, "clip_actions", 1.0)), spec.action_dim)
    declared = Limits(spec.action_low, spec.action_high, clipped=False)
    if backend.name == "gym":
        from pql_hydra.envs.gymnasium import find_spec

        entry_point = str(find_spec(str(backend.task.id)).entry_point)
        return declared._replace(clipped=entry_point.startswith("gymnasium.envs."))
    if isinstance(inner, TaskEnv):
        if (limit := class_limit(type(inner.task))) is not None:
            return Limits.symmetric(spec.facts.get("action_limit", limit), spec.action_dim)
        if inner.physics is not None:
            return declared._replace(clipped=_is_control_range(spec, inner.physics.model))
    return declared


def with_given_bounds(spec: EnvSpec, backend: Backend, limits: Limits | None) -> EnvSpec:
    """With `task.action_low` and `task.action_high`."""
    bounds: dict[str, Any] = {
        key: for_each_action(f"task.{key}", given, spec.action_dim)
        for key in ("action_low", "action_high")
        if (given := getattr(backend.task, key)) is not None
    }
    spec = dataclasses.replace(spec, **bounds)
    if bounds and limits is not None and not limits.exceeded_by(spec):
        return dataclasses.replace(spec, facts={**spec.facts, WITHIN_LIMITS: True})
    return spec


def check_bounds(spec: EnvSpec) -> None:
    """Refuse bounds that a squashed policy cannot cover, and warn of made-up ones."""
    shown = f"low={list(spec.action_low)}, high={list(spec.action_high)}"
    fix = "Set task.action_low and task.action_high to the range that the robot really uses."
    bounds = spec.action_low + spec.action_high
    if not bounds:
        raise InputError(
            "The task has no actions. Give its MJCF an <actuator> or, if it acts in another "
            "way, set action_low and action_high in the task's __init__."
        )
    if not all(map(math.isfinite, bounds)):
        raise InputError(f"The task's action bounds are not finite ({shown}). {fix}")
    if any(low >= high for low, high in zip(spec.action_low, spec.action_high)):
        raise InputError(f"Each low action bound must be below its high one ({shown}). {fix}")
    if max(map(abs, bounds)) >= HUGE_ACTION_BOUND:
        log.warning("The action bounds are huge (%s), and exploration spans them. %s", shown, fix)


def require_within(limits: Limits, spec: EnvSpec) -> None:
    if wider := limits.exceeded_by(spec):
        i = wider[0]
        other_way = "To allow more, widen the bounds in the task's own code or model."
        if "action_scale" in spec.facts:
            other_way = "To move the joints further, raise the task's action_scale or action_limit."
        raise InputError(
            f"task.action_low and task.action_high give action {i} the range "
            f"[{spec.action_low[i]:g}, {spec.action_high[i]:g}], but the task takes only "
            f"[{limits.low[i]:g}, {limits.high[i]:g}], so an exported policy would ask a robot for "
            f"more than it got in training. Keep within that. {other_way}"
        )


def _is_control_range(spec: EnvSpec, model: Any) -> bool:
    ranges = [
        tuple(bounds) if limited else (-math.inf, math.inf)
        for limited, bounds in zip(model.actuator_ctrllimited, model.actuator_ctrlrange.tolist())
    ]
    return ranges == list(zip(spec.action_low, spec.action_high))
