"""Writes the values of the `preset` group into the keys that refer to them."""

from __future__ import annotations

from typing import Any, Collection, Mapping, cast

from omegaconf import DictConfig, OmegaConf, open_dict

from pql_hydra.core.errors import InputError, suggest
from pql_hydra.core.settings import flatten

WORD = "preset"  # a value that stands for ${presets.KEY}
FEWEST_TRANSITIONS_PER_UPDATE = 4


def drop_unused(cfg: DictConfig, root: DictConfig, typed: Collection[str]) -> None:
    """Removes the keys of `root` that the algorithm lists as `without`, unless one was set."""
    values, defaults = (dict(flatten(cast(Any, OmegaConf.to_container(x)))) for x in (cfg, root))
    for key in values.get("algo.without", ()):
        if key in typed or values.get(key) != defaults.get(key):
            raise InputError(f"{key} does not apply to algo={cfg.algo.name}.")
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
    given = {**chosen, **{key: x for key, x in values.items() if key not in following}}
    changes = {**_companions(given, table), **chosen}
    if cfg.get("max_steps") is not None:  # a budget of steps lifts that of seconds
        changes["max_seconds"] = None
        if "topology.transitions_per_update" not in given:
            changes = {**_for_steps(cfg.max_steps, {**table, **changes}), **changes}
    for key, value in changes.items():
        OmegaConf.update(cfg.presets, key, value)
    for key in following:
        OmegaConf.update(cfg, key, OmegaConf.select(cfg, key), merge=False)
    del cfg["presets"]
    cfg.task.pop("presets", None)


def _companions(given: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults that keep the meaning of a value that was chosen without its companion key."""
    defaults: dict[str, Any] = {}
    if "algo.gamma" in given:
        defaults["algo.horizon_growth_updates"] = None
    if "algo.top_quantiles_to_drop_per_net" in given:
        defaults["algo.num_quantiles"] = 25
    if "algo.lr_final_scale" in given or "algo.lr_decay_updates" in given:
        defaults["algo.lr_halving_updates"] = None
    if given.get("algo.alpha", "auto") not in ("auto", 0):  # which is in units of the reward
        defaults["task.reward_scale"] = table["reward_scale_beside_fixed_alpha"]
    return defaults


def _for_steps(steps: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """A budget of steps may be too short for the usual update ratio."""
    defaults: dict[str, Any] = {}
    usual, fewest = table["topology.transitions_per_update"], table["fewest_updates"]
    if all(isinstance(x, (int, float)) and x > 0 for x in (steps, usual, fewest)):
        wanted = max(steps / fewest, FEWEST_TRANSITIONS_PER_UPDATE)
        if wanted < usual:
            defaults["topology.transitions_per_update"] = wanted
            defaults["topology.transitions_per_tick"] = round(6 * wanted)
    return defaults
