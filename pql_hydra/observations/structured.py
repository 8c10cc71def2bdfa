"""Turns observations, as an environment gives them, into rows. Needs no simulator."""

from __future__ import annotations

from typing import Any, Mapping, Sequence, Tuple

import numpy as np

from pql_hydra.errors import InputError

# One array of an observation: the keys that lead to it, its shape and, if it holds choices that
# become one-hot columns, how many options each has and the first of them.
Leaf = Tuple[Tuple[Any, ...], Tuple[int, ...], Tuple[int, ...], Tuple[int, ...]]


def as_rows(obs: Any, leaves: Sequence[Leaf], obs_dim: int) -> np.ndarray:
    """[..., columns] from one observation or a batch. Rows that are already flat stay so."""
    try:
        if not _is_structured(obs, leaves, obs_dim):
            return np.array(obs, np.float32)
        return np.concatenate([_columns(obs, leaf) for leaf in leaves], -1)
    except (KeyError, IndexError) as error:
        raise InputError(f"The observation lacks an entry that the task has: {error}.") from None
    except (TypeError, ValueError) as error:
        if leaves:
            raise InputError(f"The observation does not fit the task's space: {error}") from None
        raise InputError(
            f"Observations must be rows of {obs_dim} numbers, and this "
            f"{type(obs).__name__} is not. Flatten a dict observation first."
        ) from None


def _is_structured(obs: Any, leaves: Sequence[Leaf], obs_dim: int) -> bool:
    if not leaves:
        return False
    path, shape, counts, _ = leaves[-1]
    if path and (isinstance(obs, Mapping) or not isinstance(path[0], int)):
        return isinstance(obs, Mapping)
    if path:
        return isinstance(obs, (tuple, list)) and len(obs) == path[0] + 1 and _is_tuple(obs)
    array = np.asarray(obs)
    if shape:
        return array.shape[-len(shape) :] == shape
    return array.shape[-1:] != (obs_dim,) or (bool(counts) and array.dtype.kind in "iu")


def _is_tuple(obs: Any) -> bool:
    """A list whose entries all have one shape is a batch of rows."""
    return isinstance(obs, tuple) or len({np.shape(item) for item in obs}) > 1


def _columns(obs: Any, leaf: Leaf) -> np.ndarray:
    path, shape, counts, starts = leaf
    for step in path:
        obs = obs[step]
    array = np.asarray(obs.cpu() if hasattr(obs, "cpu") else obs, np.float32)
    batch = array.shape[: array.ndim - len(shape)]
    if array.shape != (*batch, *shape):
        raise ValueError(f"{'.'.join(map(str, path))} has shape {array.shape}, not {shape}.")
    array = array.reshape(*batch, -1)
    if not counts:
        return array
    options = [start + np.arange(count) for count, start in zip(counts, starts)]
    one_hot = [array[..., index, None] == values for index, values in enumerate(options)]
    return np.concatenate(one_hot, -1).astype(np.float32)
