"""Who writes and who reads each part of an algorithm. Importing this imports no torch."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from pql_hydra.errors import InputError

ROLES = VALUE, POLICY, ACTOR = "value_learner", "policy_learner", "actor"


class Part(NamedTuple):
    owner: str  # the one learner whose steps write it
    readers: tuple[str, ...] = ()  # the roles that are handed copies between ticks
    kind: str = "other_state"  # what topology.json calls it


ACTOR_CRITIC = {
    "model.critic": Part(VALUE, (POLICY,), "critic_weights"),
    "target_critic": Part(VALUE),
    "critic_optimizer": Part(VALUE),
    "model.policy": Part(POLICY, (VALUE, ACTOR), "policy_weights"),
    "model.average_policy": Part(POLICY),
    "policy_optimizer": Part(POLICY),
}


def parts_of(algorithm: Any) -> dict[str, Part]:
    """The part that each entry of the algorithm's state dict belongs to."""
    declared: dict[str, Part] = {}
    names = list(algorithm.state_dict())
    for cls in reversed(type(algorithm).__mro__):
        declared.update(vars(cls).get("parts", {}))
    for path, part in declared.items():
        if part.owner not in (VALUE, POLICY) or not set(part.readers) <= {*ROLES} - {part.owner}:
            raise InputError(f"{path}: {part} needs a learner as owner, and readers from {ROLES}.")
    for path in vars(type(algorithm)).get("parts", {}):
        if not any(_holder(name, [path]) for name in names):
            raise InputError(f"{type(algorithm).__name__}.parts: {path} holds no tensor to share.")
    return {name: declared.get(_holder(name, declared), Part(POLICY, (VALUE,))) for name in names}


def _holder(name: str, paths: Iterable[str]) -> str:
    """The innermost of `paths` that `name` is at or below, or an empty string."""
    return max((path for path in paths if f"{name}.".startswith(f"{path}.")), key=len, default="")
