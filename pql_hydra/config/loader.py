"""Hydra's config loader, with the preset chosen and filled in. Sweepers and launchers compose
through it too, so every interpolation sees the value that runs."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Collection, Sequence

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.cli.hydra_access import (
    BasicSweeper,
    ConfigLoader,
    as_current,
    override_parser,
    plain,
    record_command,
)
from pql_hydra.cli.overrides import (
    OPEN_PREFIXES,
    choices_among,
    key_of,
    keys_set_by,
)
from pql_hydra.config.layers import ALGO_FILES, DEFAULT_FILES, Layers, merge_layers
from pql_hydra.config.own_algorithm import OwnAlgorithm
from pql_hydra.config.per_joint import keep_other_joints
from pql_hydra.config.presets import fill_in
from pql_hydra.config.resolve import hardware_preset, prepare_simulator
from pql_hydra.config.yaml_file import check_references
from pql_hydra.errors import InputError
from pql_hydra.errors.hints import key_hint, other_name_hint
from pql_hydra.runtime.schedule import Placement, Topology, with_counts
from pql_hydra.settings import flatten


class Loader(ConfigLoader):
    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *_: Any, **__: Any
    ) -> DictConfig:
        is_sweep, command = run_mode == RunMode.MULTIRUN, overrides
        if is_sweep:  # what the jobs share is read from the first of them
            overrides = self.jobs(overrides, self.sweep_config(overrides))[0]
        # Such as algo.actor_hidden.0=64, which is for the list that the preset gives.
        list_items = [x for x in overrides if key_of(x).rpartition(".")[2].isdigit()]
        overrides = [x for x in overrides if x not in list_items]
        layers, unknown = self._as_written(overrides)
        cfg = layers.cfg

        # The preset and a user's algorithm follow from the keys, and decide which files are read.
        preset = choice = cfg.hydra.runtime.choices["preset"]
        is_auto, own = choice == "auto", None
        if is_auto:
            choice = str(cfg.preset).lower()  # which a file may have set as a plain key
            preset = hardware_preset(cfg) if choice == "auto" else choice
        if cfg.algo.get("target") or not ALGO_FILES.keys() & layers.files.keys():
            prepare_simulator(cfg)  # as the class imports torch
            own = OwnAlgorithm(cfg.algo, layers.files)
        if is_auto or own:
            base = own.base if own else None
            layers, unknown = self._as_written([*overrides, f"preset={preset}"], base)
            cfg = layers.cfg
        cfg.preset, cfg.hydra.runtime.choices["preset"] = preset, choice
        record_command(cfg, command)

        typed = keys_set_by(overrides)
        given = typed | layers.keys_outside(DEFAULT_FILES)
        with open_dict(cfg), as_current(cfg):
            if own:
                users = typed | layers.keys_outside([*DEFAULT_FILES, *ALGO_FILES])
                given.update(own.fit_to_settings(cfg.algo, users))
            if cfg.algo.get("engine") == "on_policy":
                _drop_replay_keys(cfg, () if is_sweep else given)
            if not is_sweep and cfg.get("resume") is None:  # or a job or the saved run will judge
                _refuse_unknown(cfg, unknown, overrides)
            fill_in(cfg, layers.defaults, given)
            self.set_keys(cfg, list_items)
            with contextlib.suppress(InputError, OmegaConfBaseException):  # `resolve` will say
                if cfg.algo.engine == "off_policy":
                    sizes = {"num_envs": cfg.num_envs, "topology": plain(cfg.topology)}
                    cfg.topology = with_counts(sizes)["topology"]
        return cfg

    def _as_written(
        self, overrides: Sequence[str], base: str | None = None
    ) -> tuple[Layers, list[str]]:
        """One run's files and overrides, before presets, and the keys that no file has."""
        choices = choices_among(self, overrides)
        merge = functools.partial(merge_layers, self, choices, base)
        # Files on a `hydra.searchpath` are not watched for changes.
        is_watched = "hydra.searchpath" not in map(key_of, choices)
        layers = self.cached((*choices, base), merge) if is_watched else merge()
        cfg, settings = layers.cfg, [x for x in overrides if x not in choices]
        keys = [key_of(x) for x in settings if not x.startswith(("+", "~", "hydra."))]
        unknown = [key for key in keys if not layers.has(key)]
        for key in unknown:  # Hydra would refuse it, but `_refuse_unknown` knows more
            OmegaConf.update(cfg, key, None, force_add=True)
        for override in settings:
            keep_other_joints(cfg, override)
            self.set_keys(cfg, [override])
        check_references(OmegaConf.to_container(cfg))
        for group in ("algo", "task", "sim", "topology"):
            if not OmegaConf.is_dict(cfg.get(group)):
                raise InputError(f"{group}={cfg.get(group)}: must name one of the group's options.")
        if isinstance(cfg.get("checkpoint"), str):
            raise InputError(f"checkpoint is a group of keys. {other_name_hint('checkpoint', ())}")
        return layers, unknown

    def sweep_config(self, overrides: Sequence[str]) -> DictConfig:
        """A sweep's own config, which leaves out what only its jobs have."""
        hydras = [x for x in overrides if key_of(x).startswith("hydra")]
        choices = choices_among(self, overrides)
        return self.compose([x for x in overrides if x in choices or x in hydras], RunMode.MULTIRUN)

    def jobs(self, overrides: Sequence[str], sweep: DictConfig) -> list[list[str]]:
        """The overrides of each job, less any range that a sweeper will search."""
        params = sweep.hydra.sweeper.get("params") or {}
        lines = {key_of(x): x for x in [*(f"{k}={v}" for k, v in params.items()), *overrides]}
        parsed = override_parser(self).parse_overrides(list(lines.values()))
        known = [x for x in parsed if x.is_discrete_sweep() or not x.is_sweep_override()]
        return BasicSweeper.split_arguments(known, None)[0]


def _drop_replay_keys(cfg: DictConfig, given: Collection[str]) -> None:
    for name in sorted(Topology.model_fields.keys() - Placement.model_fields.keys()):
        if f"topology.{name}" in given:
            raise InputError(
                f"topology.{name} does not apply to algo={cfg.algo.name}, which has no replay."
            )
        cfg.topology.pop(name, None)


def _refuse_unknown(cfg: DictConfig, unknown: Sequence[str], overrides: Sequence[str]) -> None:
    """`unknown` are keys that no file has. A + adds one, and a user's class judges its own."""
    allowed = [*OPEN_PREFIXES, *(f"{key_of(x)}." for x in overrides if x.startswith("+"))]
    if cfg.algo.get("target"):
        allowed.append("algo.")
    for key in unknown:
        if f"{key}.".startswith(tuple(allowed)):
            continue
        raw: Any = OmegaConf.to_container(cfg)
        known = {x for x, _ in flatten(raw) if not x.startswith(("hydra", "presets"))}
        hint = key_hint(key, known - set(unknown))
        group, _, leaf = key.partition(".")
        if f"{group}.name" in known:
            hint = f"{group}={cfg[group].name} has no {leaf}. {hint}"
        raise InputError(f"Unknown key {key}. {hint}")
