"""Fills the keys left at `preset` with values that suit the hardware and the task."""

from __future__ import annotations

import copy
from typing import Any, Mapping

from pql_hydra.config.composer import CFG_DIR
from pql_hydra.config.schema import assign, flatten
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.core.errors import InputError, suggest

PLACEHOLDER = "preset"
DROPPED = "algo.top_quantiles_to_drop_per_net"
SECTIONS = ("any", "cpu", "gpu")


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
    if DROPPED in chosen or dict(flatten(result)).get(DROPPED, PLACEHOLDER) != PLACEHOLDER:
        defaults["algo.num_quantiles"] = 25  # a count chosen alone is out of the paper's number
    defaults.update(chosen)
    if result.get("max_steps") is not None:
        defaults["max_seconds"] = None
    for key, value in list(flatten(result)):
        if value == PLACEHOLDER and key in defaults:
            assign(result, key, defaults[key])
    return result
