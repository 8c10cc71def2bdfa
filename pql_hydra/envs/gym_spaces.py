"""From Gymnasium's spaces and values to ours."""

from __future__ import annotations

import reprlib
from typing import Any, Iterator

import numpy as np
from gymnasium import spaces

from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError, suggest
from pql_hydra.observations.layout import ObservationGroup, ObservationLayout
from pql_hydra.observations.structured import Leaf


class Spaces:
    """A dict observation is flattened in the order of its space's keys, privileged ones last."""

    def __init__(self, task: TaskSettings, observations: Any, actions: Any) -> None:
        self.id, self.space = task.id, observations
        if not isinstance(actions, spaces.Box) or actions.dtype.kind != "f":
            raise InputError(
                f"task.id={task.id} has the action space {actions}, not a continuous one. "
                "Discrete actions are not supported: the space must be a float Box."
            )
        if not observations.is_np_flattenable:
            raise InputError(f"task.id={task.id}: {observations} has no fixed number of values.")
        keys = list(observations.keys()) if isinstance(observations, spaces.Dict) else []
        for key in task.privileged_keys:
            if key not in keys:
                hint = suggest(key, keys)
                raise InputError(f"task.privileged_keys: {task.id} has no {key}. {hint}")
        shown = [key for key in keys if key not in task.privileged_keys]
        self.keys = shown + task.privileged_keys
        if keys:
            layout = ObservationLayout(self._group(shown), self._group(task.privileged_keys))
        else:
            layout = ObservationLayout.unnamed(spaces.flatdim(observations))
        leaves = [x for x in _leaves(observations, ()) if not x or not keys or x[0][0] in shown]
        self.spec = EnvSpec.of(
            layout,
            tuple(actions.low.ravel().tolist()),
            tuple(actions.high.ravel().tolist()),
            leaves=tuple(filter(None, leaves)) if all(leaves) else (),
            action_shape=tuple(actions.shape),
            action_dtype=actions.dtype.name,
        )

    def _group(self, keys: list[Any]) -> ObservationGroup:
        return ObservationGroup.of({str(key): _shape(self.space[key]) for key in keys})

    def row(self, obs: Any) -> np.ndarray:
        """Always a new array."""
        try:
            parts = [(self.space[key], obs[key]) for key in self.keys] or [(self.space, obs)]
            with np.errstate(over="ignore"):  # which gives infinity, and so an exploded environment
                row = np.concatenate([_flat(*part) for part in parts]).astype(np.float32)
            return row.reshape(self.spec.critic_dim)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"task.id={self.id} gave an observation that does not fit {self.space}: {error!r}"
            ) from None


def number(name: str, value: Any) -> float:
    """A number or a flag of any type, also in an array of one element."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be one number or flag, and is {reprlib.repr(value)}.")
    return float(array.item())


def is_boolean(value: Any) -> bool:
    return np.asarray(value).dtype.kind == "b"


def _shape(space: Any) -> tuple[int, ...]:
    if isinstance(space, spaces.Box) and space.shape:
        return space.shape
    return (spaces.flatdim(space),)


def _flat(space: Any, value: Any) -> np.ndarray:
    # `flatten` would cast to a Box's own type, which hides a NaN among integers.
    return np.ravel(value) if isinstance(space, spaces.Box) else spaces.flatten(space, value)


def _leaves(space: Any, path: tuple[Any, ...]) -> Iterator[Leaf | None]:
    """None stands for a kind of space that `predict` takes only when it is already flat."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, child in children:
            yield from _leaves(child, (*path, key))
    elif isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        sizes, starts = (tuple(np.ravel(x).tolist()) for x in (counts, space.start))
        yield path, tuple(space.shape), sizes, starts
    elif isinstance(space, (spaces.Box, spaces.MultiBinary)):
        yield path, tuple(map(int, space.shape)), (), ()
    else:
        yield None
