"""Brings what earlier releases stored up to today's keys, with the behaviour that it had."""

from __future__ import annotations

import copy
from typing import Any, Mapping

# The keys that format 2 added, with the values that do what format 1 did. A key of one
# algorithm alone needs no entry: the default in its Settings is the old behaviour.
ALGO_KEYS = {
    "optimizer": "adam",
    "activation": "relu",
    "quiet_start": False,
    "lr_halving_updates": None,
    "horizon_growth_updates": None,
}
TOPOLOGY_KEYS = {  # unused, as format 1 gives each count as a number
    "transitions_per_tick": 1,
    "transitions_per_update": 1.0,
    "value_updates_per_policy_update": 1.0,
}
# Keys that some of the shipped algorithms gained: the value that does what they did before, and
# the one in their YAML files.
LATER_KEYS: dict[str, tuple[Any, Any]] = {
    "critic_head": ("scalar", "scalar"),
    "num_atoms": (51, 51),
    "value_range": ("auto", "auto"),
    "saturation_penalty": (0.0, 0.01),
}
GROUPS = ("algo", "task", "sim", "topology", "logger", "eval", "checkpoint")


def uses_replay(algo: Any) -> bool:
    """Whether a whole `algo` node is that of an off-policy algorithm."""
    return not isinstance(algo, Mapping) or "n_step" in algo or "epochs" not in algo


def upgraded_algo(algo: Mapping[str, Any]) -> dict[str, Any]:
    if not uses_replay(algo):
        return dict(algo)
    shipped_tqc = algo.get("name") == "tqc" and not algo.get("target")
    return {**ALGO_KEYS, **({"huber_threshold": 1.0} if shipped_tqc else {}), **algo}


def is_saved_config(values: Mapping[str, Any]) -> bool:
    """Whether this is a whole config, as a run saves it."""
    return (
        all(isinstance(values.get(group), Mapping) for group in GROUPS)
        and "lr_final_scale" in values["algo"]
        and "sync_interval" in values["topology"]
    )


def upgraded_config(values: Mapping[str, Any]) -> dict[str, Any]:
    """A run's saved config with every key that it lacks. Any other config is left as it is."""
    result = copy.deepcopy(dict(values))
    if not is_saved_config(values):
        return result
    for key in ("hang_seconds", "name", "init_from", "stop_at_return"):
        result.setdefault(key, None)
    result["checkpoint"].setdefault("keep_every_steps", None)
    result["task"].setdefault("history", 1)
    if result["algo"].get("name") in ("sac", "td3", "ddpg") and not result["algo"].get("target"):
        for key, (before, _) in LATER_KEYS.items():
            if key != "saturation_penalty" or result["algo"]["name"] != "sac":
                result["algo"].setdefault(key, before)
    result["task"].setdefault("randomize", True)
    result["sim"].setdefault("target", None)
    result["algo"].setdefault("horizon_growth_updates", None)
    may_be_endless = result["task"].get("library") == "gym"
    result["eval"].setdefault("max_episode_steps", 100_000 if may_be_endless else "auto")
    if not TOPOLOGY_KEYS.keys() & result["topology"].keys():  # format 1
        result["algo"] = upgraded_algo(result["algo"])
        result["topology"].update(TOPOLOGY_KEYS)
        if result.get("device") == "cpu":
            result["mixed_precision"] = False  # which format 1 ignored on a CPU
    return result


def upgraded_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Changes nothing in one that is up to date."""
    if "algo" in content:
        content["algo"] = upgraded_algo(content["algo"])
    if "config" in content:
        content["config"] = upgraded_config(content["config"])
    engine = content.get("engine", {})
    if "actor_policy" in engine:
        engine["actor"] = {f"model.policy.{k}": v for k, v in engine.pop("actor_policy").items()}
    return content
