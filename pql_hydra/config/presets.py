"""Writes the values of the `preset` group into the keys that refer to them."""

from __future__ import annotations

import math
from typing import Any, Collection, cast

from omegaconf import DictConfig, OmegaConf, open_dict

from pql_hydra.config.overrides import keys_of
from pql_hydra.core.settings import flatten
from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.hints import other_name_hint

WORD = "preset"  # a value that stands for ${presets.KEY}
FEWEST_TRANSITIONS_PER_UPDATE = 4
UPDATES_PER_SHORT_TICK = 6


def drop_unused(cfg: DictConfig, root: DictConfig, typed: Collection[str]) -> None:
    """Removes the keys of `root` that the algorithm lists as `without`, unless one was set."""
    values, defaults = (dict(flatten(cast(Any, OmegaConf.to_container(x)))) for x in (cfg, root))
    for key in values.get("algo.without", ()):
        if key in typed or values.get(key) != defaults.get(key):
            hint = other_name_hint(key, keys_of(cfg))
            raise InputError(f"{key} does not apply to algo={cfg.algo.name}. {hint}".rstrip())
        group, _, leaf = key.partition(".")
        with open_dict(cfg[group]):
            cfg[group].pop(leaf, None)
    if "algo.without" in values:
        with open_dict(cfg.algo):
            del cfg.algo["without"]


def fill_in(cfg: DictConfig, shipped: Collection[str]) -> None:
    """`cfg` must be open. It is left with no `presets`, at the root or in the task.

    `shipped` are the keys that presets have, besides any that the user's own files refer to.
    """
    raw: Any = OmegaConf.to_container(cfg)
    table, own = dict(flatten(raw.pop("presets"))), raw["task"].pop("presets", None) or {}
    for key in table:
        if key not in shipped and f"${{presets.{key}}}" not in repr(raw):
            hint = suggest(key, shipped)
            raise InputError(f"A preset's file sets {key}, which follows no preset. {hint}")
    allowed = {f"{section}.{key}" for section in ("any", "cpu", "gpu") for key in table}
    for key, _ in flatten(own):
        if key not in allowed:
            raise InputError(f"task.presets.{key} is not a preset's key. {suggest(key, allowed)}")
    chosen = {**dict(flatten(own.get("any", {}))), **dict(flatten(own.get(cfg.preset, {})))}
    values = dict(flatten(raw))
    for key in table:
        if values.get(key) == WORD:
            OmegaConf.update(cfg, key, f"${{presets.{key}}}")
    following = [
        k for k, x in values.items() if "${presets." in str(x) or (k in table and x == WORD)
    ]
    defaults = {**table, **chosen}
    if cfg.get("max_steps") is not None:  # a budget of steps lifts that of seconds
        defaults["max_seconds"] = None
    for key, value in defaults.items():
        if value is not table[key]:
            OmegaConf.update(cfg.presets, key, value)
    if "transitions_per_update" in cfg.topology:
        _fit_to_short_budget(cfg, chosen)
    for key in following:
        is_direct = key in table and values[key] in (WORD, f"${{presets.{key}}}")
        source = f"presets.{key}" if is_direct else key  # which spares parsing the reference
        OmegaConf.update(cfg, key, OmegaConf.select(cfg, source), merge=False)
    del cfg["presets"]
    cfg.task.pop("presets", None)


def _fit_to_short_budget(cfg: DictConfig, chosen: Collection[str]) -> None:
    """`max_steps` may be too few for `fewest_updates` at the usual ratio. The default ratio then
    falls, and the default tick shrinks with whichever ratio runs. `chosen` are the task's own."""
    defaults = cfg.presets.topology
    steps, fewest = _positive(cfg.get("max_steps")), _positive(cfg.presets.fewest_updates)
    if not steps or not fewest:
        return
    wanted = max(steps / fewest, FEWEST_TRANSITIONS_PER_UPDATE)
    if wanted >= _positive(defaults.transitions_per_update):
        return
    if "topology.transitions_per_update" not in chosen:
        defaults.transitions_per_update = wanted
    tick = round(UPDATES_PER_SHORT_TICK * _positive(cfg.topology.transitions_per_update))
    usual = _positive(defaults.transitions_per_tick)
    if 0 < tick < usual and "topology.transitions_per_tick" not in chosen:
        defaults.transitions_per_tick = tick


def _positive(value: Any) -> float:
    """0 for anything but a positive number. `resolve` says what is wrong with it."""
    try:
        return float(value) if 0 < float(value) < math.inf else 0.0
    except (TypeError, ValueError, OverflowError):
        return 0.0
