"""The four roles, the edges between them, and the rules that a schedule must meet."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple, Optional

from typing_extensions import Annotated

from pql_hydra.core.errors import InputError
from pql_hydra.core.settings import Settings, one_of, real, whole

ACTOR, REPLAY, VALUE, POLICY = "actor", "replay", "value_learner", "policy_learner"
MAX_ENVS = 2**20
MAX_PER_TICK = 10_000
log = logging.getLogger(__name__)


class Edge(NamedTuple):
    source: str
    target: str
    kind: str


EDGES = (
    Edge(ACTOR, REPLAY, "transitions"),
    Edge(REPLAY, VALUE, "batches"),
    Edge(REPLAY, POLICY, "batches"),
    Edge(VALUE, POLICY, "critic_weights"),
    Edge(POLICY, VALUE, "policy_weights"),
    Edge(POLICY, ACTOR, "policy_weights"),
    Edge(ACTOR, VALUE, "normalizer"),
    Edge(ACTOR, POLICY, "normalizer"),
)


class Topology(Settings):
    """The `topology.*` keys."""

    name: Annotated[str, one_of("pql", "serial", "multi_gpu")] = "pql"
    replay_capacity: Annotated[int, whole(1, 10**10)]
    actor_steps_per_tick: Annotated[int, whole(1, MAX_PER_TICK)]
    policy_updates_per_tick: Annotated[int, whole(0, MAX_PER_TICK)]
    value_updates_per_tick: Annotated[int, whole(0, MAX_PER_TICK)]
    sync_interval: Annotated[int, whole(1, 10**6)]
    # What the three counts are worked out from, where a config leaves them at `auto`.
    transitions_per_tick: Annotated[int, whole(1, 10**10)] = 1
    transitions_per_update: Annotated[float, real(0.001)] = 1.0
    value_updates_per_policy_update: Annotated[float, real(0.001)] = 1.0
    actor_device: Optional[str] = None
    value_device: Optional[str] = None
    policy_device: Optional[str] = None

    def check(self, num_envs: int, n_step: int = 1) -> None:
        """Refuse a schedule that cannot work with this many worlds."""
        for steps, what in ((n_step, "n-step window"), (self.actor_steps_per_tick, "tick")):
            if self.replay_capacity < num_envs * steps:
                raise InputError(
                    f"topology.replay_capacity={self.replay_capacity}: must hold one {what} of "
                    f"every world, so at least {num_envs * steps} (num_envs={num_envs} x {steps})."
                )

    def warn_of_skipped_roles(self) -> None:
        for role, count in self._updates().items():
            if count == 0:
                key = role.replace("learner", "updates_per_tick")
                log.warning("topology.%s=0: the %s is skipped.", key, role.replace("_", " "))

    def describe(self, num_envs: int) -> dict[str, Any]:
        """The content of topology.json."""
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
            "edges": [{"from": e.source, "to": e.target, "kind": e.kind} for e in EDGES],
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
