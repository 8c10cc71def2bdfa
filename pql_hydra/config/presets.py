"""Replaces defaults with the values that suit the hardware and the task."""

from __future__ import annotations

import math
from typing import Any, Collection, Mapping

from omegaconf import DictConfig, OmegaConf

from pql_hydra.errors import InputError, suggest
from pql_hydra.settings import flatten

WORD = "preset"  # a value that stands for ${presets.KEY}
#: A preset may set the keys that start so, except those that say what is to run.
SETTABLE = ("num_envs", "max_seconds", "task.reward_scale", "algo.", "sim.", "topology.", "eval.")
FIXED = (".name", ".target", ".engine", ".teacher", ".demos", "_device")
RATIO, TICK = "topology.transitions_per_update", "topology.transitions_per_tick"
FEWEST_TRANSITIONS_PER_UPDATE = 4
UPDATES_PER_SHORT_TICK = 6


def fill_in(cfg: DictConfig, defaults: Mapping[str, Any], given: Collection[str]) -> None:
    """`given` are the keys that the user or an option's file has set, which stay as they are.

    `cfg` must be open. It is left with no `presets`, at the root or in the task.
    """
    raw: Any = OmegaConf.to_container(cfg)
    from_files, from_task = dict(flatten(raw.pop("presets"))), raw["task"].pop("presets", None)
    values = dict(flatten(raw))
    table = {k: x for k, x in defaults.items() if k.startswith(SETTABLE) and not k.endswith(FIXED)}
    for key in from_files.keys() - table.keys() - {"fewest_updates"}:
        if values.get(key) != WORD and f"${{presets.{key}}}" not in repr(raw):
            hint = suggest(key, table)
            raise InputError(f"A preset's file sets {key}, which follows no preset. {hint}")
    table.update(from_files)
    own = _of_task(from_task or {}, cfg.preset, table)
    table.update(own)
    following = [
        key
        for key in table.keys() & values.keys()
        if key not in given or values[key] in (WORD, f"${{presets.{key}}}")
    ]
    if cfg.get("max_steps") is not None:
        table["max_seconds"] = None  # a budget of steps lifts that of seconds
        if RATIO in values and table["fewest_updates"]:
            ratio = None if RATIO in following else OmegaConf.select(cfg, RATIO)
            _fit_to_short_budget(table, cfg.max_steps, ratio, own)
    for key in following:
        if values[key] != table[key]:
            values[key] = table[key]
            OmegaConf.update(cfg, key, table[key], merge=False)
    if referring := [key for key, value in values.items() if "${presets." in str(value)]:
        for key, value in table.items():
            OmegaConf.update(cfg.presets, key, value)
        for key in referring:
            OmegaConf.update(cfg, key, OmegaConf.select(cfg, key), merge=False)
    del cfg["presets"]
    cfg.task.pop("presets", None)


def _of_task(presets: Mapping[str, Any], hardware: str, keys: Collection[str]) -> dict[str, Any]:
    """What `task.presets` gives on this hardware."""
    allowed = {f"task.presets.{part}.{key}" for part in ("any", "cpu", "gpu") for key in keys}
    for key, _ in flatten({"task.presets": presets}):
        if key not in allowed:
            raise InputError(f"{key} is not a preset's key. {suggest(key, allowed)}")
    return {**dict(flatten(presets.get("any", {}))), **dict(flatten(presets.get(hardware, {})))}


def _fit_to_short_budget(
    table: dict[str, Any], max_steps: Any, given_ratio: Any, of_task: Collection[str]
) -> None:
    """`max_steps` may be too few for `fewest_updates` at the usual ratio. The default ratio then
    falls, and the default tick shrinks with whichever ratio runs."""
    steps, fewest = _positive(max_steps), _positive(table["fewest_updates"])
    if not steps or not fewest:
        return
    wanted = max(steps / fewest, FEWEST_TRANSITIONS_PER_UPDATE)
    if wanted >= _positive(table[RATIO]):
        return
    if RATIO not in of_task:
        table[RATIO] = wanted
    tick = round(UPDATES_PER_SHORT_TICK * _positive(given_ratio or table[RATIO]))
    if 0 < tick < _positive(table[TICK]) and TICK not in of_task:
        table[TICK] = tick


def _positive(value: Any) -> float:
    """0 for anything but a positive number. `resolve` says what is wrong with it."""
    try:
        return float(value) if 0 < float(value) < math.inf else 0.0
    except (TypeError, ValueError, OverflowError):
        return 0.0
