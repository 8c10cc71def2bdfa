"""The sizes and bounds that an agent must know about a task."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, field
from typing import Any, Tuple

from pql_hydra.errors import InputError

# One array of an observation: the keys that lead to it, its shape and, if it holds choices that
# become one-hot columns, how many options each has and the first of them.
Leaf = Tuple[Tuple[Any, ...], Tuple[int, ...], Tuple[int, ...], Tuple[int, ...]]
HUGE_ACTION_BOUND = 100.0
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvSpec:
    """An observation row is `obs_dim` columns for the policy, then `privileged_dim` more that
    only the critics see. Action bounds are per joint, in the task's own units."""

    obs_dim: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    privileged_dim: int = 0
    #: The name and the width of each term of a row, in order, where the task names them.
    terms: tuple[tuple[str, int], ...] = field(default=(), compare=False)
    #: The environment's own forms, where they are not flat rows of float32.
    leaves: tuple[Leaf, ...] = field(default=(), compare=False)
    action_shape: tuple[int, ...] | None = field(default=None, compare=False)
    action_dtype: str = field(default="float32", compare=False)
    #: The policy's columns are this many observations, the oldest first.
    history: int = field(default=1, compare=False)
    #: What a robot's own program needs to run the policy, as plain values: see docs/deployment.md.
    facts: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def action_dim(self) -> int:
        return len(self.action_low)

    @property
    def critic_dim(self) -> int:
        return self.obs_dim + self.privileged_dim

    @property
    def groups(self) -> dict[str, dict[str, slice]]:
        """The columns of each term, under "policy" and "privileged"."""
        groups: dict[str, dict[str, slice]] = {"policy": {}, "privileged": {}}
        start = 0
        for name, width in self.terms or (("obs", self.obs_dim), ("state", self.privileged_dim)):
            if width:
                group = "policy" if start < self.obs_dim else "privileged"
                groups[group][name] = slice(start, start := start + width)
        return groups

    def describe(self) -> str:
        privileged = f" (+{self.privileged_dim} privileged)" if self.privileged_dim else ""
        return f"{self.obs_dim} observations{privileged}, {self.action_dim} actions"

    def check_bounds(self) -> None:
        """Refuse bounds that a squashed policy cannot cover, and warn of made-up ones."""
        shown = f"low={list(self.action_low)}, high={list(self.action_high)}"
        fix = "Set task.action_low and task.action_high to the range that the robot really uses."
        bounds = self.action_low + self.action_high
        if not bounds:
            raise InputError(
                "The task has no actions. Give its MJCF an <actuator> or, if it acts in another "
                "way, set action_low and action_high in the task's __init__."
            )
        if not all(map(math.isfinite, bounds)):
            raise InputError(f"The task's action bounds are not finite ({shown}). {fix}")
        if any(low >= high for low, high in zip(self.action_low, self.action_high)):
            raise InputError(f"Each low action bound must be below its high one ({shown}). {fix}")
        if max(map(abs, bounds)) >= HUGE_ACTION_BOUND:
            log.warning(
                "The action bounds are huge (%s), and exploration spans them. %s", shown, fix
            )
