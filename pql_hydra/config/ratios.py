"""Works out the counts for each tick that are left at `auto`, so that updates follow
transitions whatever `num_envs` is."""

from __future__ import annotations

from typing import Any, Mapping

from typing_extensions import Annotated

from pql_hydra.core.settings import Settings, whole_number
from pql_hydra.runtime.schedule import MAX_ENVS, MAX_PER_TICK, Topology

COUNTS = STEPS, VALUE, POLICY = (
    "actor_steps_per_tick",
    "value_updates_per_tick",
    "policy_updates_per_tick",
)
MAX_STEPS = 16  # a few worlds would otherwise act for whole episodes on one stale policy


class Worlds(Settings):
    num_envs: Annotated[int, whole_number(1, MAX_ENVS)]


def with_counts(values: Mapping[str, Any]) -> dict[str, Any]:
    given = values.get("topology")
    if not isinstance(given, Mapping):
        return dict(values)
    auto = [key for key in COUNTS if given.get(key) == "auto"]
    worlds = Worlds.parse({"num_envs": values.get("num_envs")}).num_envs
    ratios = Topology.parse({**given, **dict.fromkeys(auto, 1)}, prefix="topology.")
    counts = {key: getattr(ratios, key) for key in COUNTS}
    if len(auto) == len(COUNTS):  # an update count that the user gave is meant for one step
        wanted = round(ratios.transitions_per_tick / worlds)
        counts[STEPS] = max(1, min(wanted, MAX_STEPS, ratios.replay_capacity // worlds))
    if VALUE in auto:
        counts[VALUE] = _count(worlds * counts[STEPS] / ratios.transitions_per_update)
        if POLICY not in auto:  # the critics must keep ahead of the policy
            ahead = _count(counts[POLICY] * ratios.value_updates_per_policy_update)
            counts[VALUE] = max(counts[VALUE], ahead)
    if POLICY in auto:
        counts[POLICY] = _count(counts[VALUE] / ratios.value_updates_per_policy_update)
    return {**values, "topology": {**given, **counts}}


def _count(exact: float) -> int:
    return max(1, min(round(exact), MAX_PER_TICK))
