"""An engine's saved state, from any number of processes to any other.

The state is the leader's. A run of several adds `processes`, and `others`: the rest's states,
unless one of them was lost.
"""

from __future__ import annotations

import logging
from typing import Any, Sequence

import torch

from pql_hydra.distributed.place import Place

log = logging.getLogger(__name__)
#: What differs between processes.
OWN_KEYS = ("generators", "bad_worlds", "lasting", "worlds", "replay", "episode_ring")


def own_part(state: dict[str, Any]) -> dict[str, Any]:
    return {key: state[key] for key in (*OWN_KEYS, "replay_size") if key in state}


def joined(state: dict[str, Any], others: Sequence[dict[str, Any]], size: int) -> dict[str, Any]:
    """`others` are what `own_part` gave, and are empty if a process was lost."""
    state = {**state, "processes": size, "others": list(others)}
    if "replay_size" in state:
        sizes = [part["replay_size"] for part in (state, *others)]
        state["replay_size"] = sum(sizes) * size // len(sizes)
    if not others:
        state = {**_without_replay(state), "generators": {}}
    return state


def state_for(state: dict[str, Any], place: Place, num_envs: int) -> dict[str, Any]:
    """What the process at `place` goes on from. `num_envs` is the total."""
    size, parts = state.get("processes", 1), [state, *state.get("others", ())]
    if size == place.size == len(parts):
        own = parts[place.rank]
        return {**state, **{key: own[key] for key in OWN_KEYS if key in own}}
    if "replay" in state and not place.rank:
        log.warning(
            "The run had %d processes and now has %d, so replay is refilled.", size, place.size
        )
    before = Place(0, size).share(num_envs)
    first = sum(Place(rank, place.size).share(num_envs) for rank in range(place.rank))
    envs = torch.arange(first, first + place.share(num_envs))
    return {
        **_without_replay(state),
        "generators": {},  # so that each process seeds its own
        "bad_worlds": state["bad_worlds"] * (place.rank == 0),
        "lasting": _redivided([part["lasting"] for part in parts], before, envs),
    }


def _without_replay(state: dict[str, Any]) -> dict[str, Any]:
    kept = {key: x for key, x in state.items() if key not in ("replay", "episode_ring")}
    return {**kept, "worlds": None}


def _redivided(parts: Sequence[Any], leaders_envs: int, envs: torch.Tensor) -> Any:
    """The rows for `envs` of whatever has a row for each environment, such as a terrain level.
    Where a lost process's rows are missing, the leader's stand in."""
    first = parts[0]
    if isinstance(first, dict):
        columns = {key: [part[key] for part in parts if key in part] for key in first}
        return {key: _redivided(x, leaders_envs, envs) for key, x in columns.items()}
    if isinstance(first, list) and len(first) == leaders_envs:
        values = [value for part in parts for value in part]
        return [values[index % len(values)] for index in envs.tolist()]
    if torch.is_tensor(first) and first.shape[:1] == (leaders_envs,):
        rows = torch.cat(list(parts))
        return rows[envs % len(rows)]
    return first
