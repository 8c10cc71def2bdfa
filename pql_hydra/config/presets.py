"""Fills the keys left at `preset` with values that suit the hardware and the task."""

from __future__ import annotations

import copy
from typing import Any, Mapping

from pql_hydra.config.composer import CFG_DIR
from pql_hydra.config.schema import assign, flatten
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.core.errors import InputError, suggest

PLACEHOLDER = "preset"
SECTIONS = ("any", "cpu", "gpu")
FEWEST_UPDATES, FEWEST_TRANSITIONS_PER_UPDATE = 5000, 4


def apply_preset(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """In rising priority: `presets/NAME.yaml`, `task.presets.any`, `task.presets.NAME`."""
    result = copy.deepcopy(dict(values))
    defaults = dict(flatten(read_yaml(CFG_DIR / "presets" / f"{name}.yaml")))
    own = result["task"].pop("presets", None) or {}
    allowed = {f"{section}.{key}" for section in SECTIONS for key in defaults}
    for key, _ in flatten(own):
        if key not in allowed:
            raise InputError(f"task.presets.{key} is not a preset's key. {suggest(key, allowed)}")
    chosen = {
        key: value for section in ("any", name) for key, value in flatten(own.get(section, {}))
    }
    typed = {key: value for key, value in flatten(result) if value != PLACEHOLDER}
    defaults.update({**_companions({**chosen, **typed}), **chosen})
    if result.get("max_steps") is not None:
        defaults["max_seconds"] = None
        if typed.get("task.library") == "gym":
            defaults.update(_for_few_steps(result["max_steps"], defaults))
    for key, value in list(flatten(result)):
        if value == PLACEHOLDER and key in defaults:
            assign(result, key, defaults[key])
    return result


def _companions(given: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults that keep the meaning of a value that was chosen without its companion key."""
    defaults: dict[str, Any] = {}
    if "algo.top_quantiles_to_drop_per_net" in given:
        defaults["algo.num_quantiles"] = 25
    if "algo.lr_final_scale" in given or "algo.lr_decay_updates" in given:
        defaults["algo.lr_halving_updates"] = None
    if given.get("algo.alpha", "auto") not in ("auto", 0):  # which is in units of the reward
        defaults["task.reward_scale"] = 1.0 if given.get("task.library") == "gym" else 0.05
    return defaults


def _for_few_steps(steps: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Gymnasium's budgets are often so short that the usual ratio would make too few updates."""
    usual = defaults["topology.transitions_per_update"]
    if not all(isinstance(x, (int, float)) and x > 0 for x in (steps, usual)):
        return {}  # the schema names what is wrong
    wanted = max(steps / FEWEST_UPDATES, FEWEST_TRANSITIONS_PER_UPDATE)
    if wanted >= usual:
        return {}
    return {
        "topology.transitions_per_update": wanted,
        "topology.transitions_per_tick": round(6 * wanted),
    }
