"""Keys that take one number for every joint, or {pattern: number}. An override that names some
joints leaves the others as a task's file or a saved run has them."""

from __future__ import annotations

from omegaconf import DictConfig, OmegaConf

from pql_hydra.cli.overrides import key_of

NAMES = ("stiffness", "damping", "torque_limit", "armature", "action_scale")
KEYS = tuple(f"task.kwargs.{name}" for name in NAMES)


def partly_changed_key(override: str) -> str | None:
    """The one of `KEYS` that `override` sets by pattern."""
    head, is_table = key_of(override), override.partition("=")[2].startswith("{")
    return next((x for x in KEYS if head.startswith(f"{x}.") or (head == x and is_table)), None)


def keep_other_joints(cfg: DictConfig, override: str) -> None:
    """Before `override` is merged into `cfg`, where a table would take the place of a number."""
    key = partly_changed_key(override)
    if key and isinstance(number := OmegaConf.select(cfg, key), (int, float)):
        OmegaConf.update(cfg, key, {".*": number})
