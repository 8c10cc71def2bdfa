"""The four roles, the edges between them, and the rules that a schedule must meet."""

from __future__ import annotations

import logging
from typing import Any, Iterable, Mapping, NamedTuple, Optional

from typing_extensions import Annotated

from pql_hydra.core.parts import ACTOR, ACTOR_CRITIC, POLICY, ROLES, VALUE, Part
from pql_hydra.errors import InputError
from pql_hydra.settings import Settings, one_of, real, whole_number

REPLAY = "replay"
MAX_ENVS = 2**20
MAX_PER_TICK = 10_000
MAX_AUTO_STEPS = 16  # or a few environments would act for entire episodes on one stale policy
COUNTS = ("actor_steps_per_tick", "value_updates_per_tick", "policy_updates_per_tick")
log = logging.getLogger(__name__)


class Edge(NamedTuple):
    source: str
    target: str
    kind: str


def edges_of(parts: Iterable[Part]) -> list[Edge]:
    """What passes between the roles, for an algorithm with these parts."""
    shared = {Edge(part.owner, reader, part.kind) for part in parts for reader in part.readers}
    return [
        Edge(ACTOR, REPLAY, "transitions"),
        *(Edge(REPLAY, learner, "batches") for learner in (VALUE, POLICY)),
        *sorted(shared, key=lambda e: (ROLES.index(e.source), ROLES.index(e.target), e.kind)),
        *(Edge(ACTOR, learner, "normalizer") for learner in (VALUE, POLICY)),
    ]


class Placement(Settings):
    """The `topology.*` keys that apply without replay too."""

    name: Annotated[str, one_of("pql", "serial", "multi_gpu")] = "pql"
    actor_device: Optional[str] = None
    value_device: Optional[str] = None
    policy_device: Optional[str] = None

    def warn_of_skipped_roles(self) -> None:
        pass


class Topology(Placement):
    """The `topology.*` keys."""

    replay_capacity: Annotated[int, whole_number(1, 10**10)]
    actor_steps_per_tick: Annotated[int, whole_number(1, MAX_PER_TICK)]
    policy_updates_per_tick: Annotated[int, whole_number(0, MAX_PER_TICK)]
    value_updates_per_tick: Annotated[int, whole_number(0, MAX_PER_TICK)]
    sync_interval: Annotated[int, whole_number(1, 10**6)]
    # What the three counts are worked out from, where a config leaves them at `auto`.
    transitions_per_tick: Annotated[int, whole_number(1, 10**10)] = 1
    transitions_per_update: Annotated[float, real(0.001)] = 1.0
    value_updates_per_policy_update: Annotated[float, real(0.001)] = 1.0

    def check(self, num_envs: int, n_step: int = 1) -> None:
        """Refuse a schedule that cannot work with this many environments."""
        for steps, what in ((n_step, "n-step window"), (self.actor_steps_per_tick, "tick")):
            if self.replay_capacity < num_envs * steps:
                raise InputError(
                    f"topology.replay_capacity={self.replay_capacity}: must hold one {what} of "
                    f"every environment, so at least {num_envs * steps} "
                    f"(num_envs={num_envs} x {steps})."
                )

    def warn_of_skipped_roles(self) -> None:
        for role, count in self._updates().items():
            if count == 0:
                key = role.replace("learner", "updates_per_tick")
                log.warning("topology.%s=0: the %s is skipped.", key, role.replace("_", " "))

    def describe(self, num_envs: int, edges: Iterable[Edge] | None = None) -> dict[str, Any]:
        """The content of topology.json."""
        edges = edges or edges_of(ACTOR_CRITIC.values())
        transitions = num_envs * self.actor_steps_per_tick
        learners = [
            {"name": role, "updates_per_tick": count, "enabled": count > 0}
            for role, count in self._updates().items()
        ]
        return {
            "name": self.name,
            "roles": [
                {"name": ACTOR, "num_envs": num_envs, "steps_per_tick": self.actor_steps_per_tick},
                {"name": REPLAY, "capacity": self.replay_capacity},
                *learners,
            ],
            "edges": [{"from": e.source, "to": e.target, "kind": e.kind} for e in edges],
            "invariants": {
                "transitions_per_tick": transitions,
                "ticks_held_in_replay": self.replay_capacity // transitions,
                "value_updates_per_transition": self.value_updates_per_tick / transitions,
                "policy_updates_per_transition": self.policy_updates_per_tick / transitions,
                "sync_interval": self.sync_interval,
                "max_policy_lag_updates": self.sync_interval * self.policy_updates_per_tick,
            },
        }

    def _updates(self) -> dict[str, int]:
        return {VALUE: self.value_updates_per_tick, POLICY: self.policy_updates_per_tick}


class Sizes(Settings):
    num_envs: Annotated[int, whole_number(1, MAX_ENVS)]
    n_step: Annotated[int, whole_number(1, 64)] = 1


def is_on_policy(values: Mapping[str, Any]) -> bool:
    """Whether a config, which need not be valid yet, names the engine that keeps no replay."""
    algo = values.get("algo")
    return isinstance(algo, Mapping) and algo.get("engine") == "on_policy"


def with_counts(values: Mapping[str, Any]) -> dict[str, Any]:
    """Works out the counts left at `auto`, so that updates follow transitions at any `num_envs`."""
    given = values.get("topology")
    if not isinstance(given, Mapping) or is_on_policy(values):
        return dict(values)
    auto = [key for key in COUNTS if given.get(key) == "auto"]
    num_envs = Sizes.parse({"num_envs": values.get("num_envs")}).num_envs
    ratios = Topology.parse({**given, **dict.fromkeys(auto, 1)}, prefix="topology.")
    steps, value, policy = (getattr(ratios, key) for key in COUNTS)
    if "actor_steps_per_tick" in auto:
        wanted = round(ratios.transitions_per_tick / num_envs)
        steps = max(1, min(wanted, MAX_AUTO_STEPS, ratios.replay_capacity // num_envs))
    if "value_updates_per_tick" in auto:
        value = _count(num_envs * steps / ratios.transitions_per_update)
        lead = ratios.value_updates_per_policy_update
        if policy > _count(value / lead):  # the critics must keep ahead of the policy
            value = max(value, _count(policy * lead))
    if "policy_updates_per_tick" in auto:
        policy = _count(value / ratios.value_updates_per_policy_update)
    return {**values, "topology": {**given, **dict(zip(COUNTS, (steps, value, policy)))}}


def _count(exact: float) -> int:
    return max(1, min(round(exact), MAX_PER_TICK))
