"""`init_from`: a new run's agent takes another run's weights."""

from __future__ import annotations

from typing import Any, Mapping

from pql_hydra.config.inheritance import NETWORK_KEYS
from pql_hydra.core.agent import Agent
from pql_hydra.core.model import require_same_shapes
from pql_hydra.errors import InputError


def take_weights(agent: Agent, content: Mapping[str, Any], source: str) -> None:
    """All but the learning rates, and an optimiser's state only if it is of the same kind."""
    algo, ours = content["algo"], agent.algorithm.settings.model_dump()
    keys = [key for key in NETWORK_KEYS if key in algo and key in ours and algo[key] != ours[key]]
    if ours.get("critic_head") == algo.get("critic_head") == "scalar":
        keys = [key for key in keys if key != "num_atoms"]
    elif ours.get("value_range", "auto") not in ("auto", algo.get("value_range", "auto")):
        keys.append("value_range")  # the support comes with the weights
    if keys:
        differences = (f"algo.{key}={algo.get(key)}, not {ours[key]}" for key in keys)
        raise InputError(f"{source} has other networks: {'; '.join(differences)}.")
    state, moments, theirs = agent.state_dict(), agent.optimizer_state(), content["agent"]
    wanted = {k: x for k, x in state.items() if k not in moments and not k.startswith("action_")}
    try:
        require_same_shapes({k: x for k, x in theirs.items() if k in wanted}, wanted)
    except ValueError as error:
        raise InputError(f"{source}, of algo={algo['name']}, has other networks: {error}") from None
    if algo["optimizer"] == ours["optimizer"] and moments.keys() <= theirs.keys():
        wanted.update({name: x for name, x in moments.items() if not name.endswith(".lr")})
    agent.set_weights({**state, **{name: theirs[name] for name in wanted}})


def lineage(content: Mapping[str, Any]) -> tuple[int, Any]:
    """What `Engine.start_from` needs. A file from `Agent.save` has neither."""
    state = content.get("engine") or content.get("lineage") or {}
    count = state.get("counters", {})
    updates = count.get("prior_updates", 0) + count.get("value_updates", 0)
    scales_itself = content.get("config", {}).get("task", {}).get("reward_scale") == "auto"
    return max(1, updates), state.get("reward_scale") if scales_itself else None
