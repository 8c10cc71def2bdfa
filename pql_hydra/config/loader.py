"""Hydra's config loader, with the preset chosen and filled in. Sweepers and launchers compose
through it too, so every interpolation sees the value that runs."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Iterator, Sequence

from hydra.core.hydra_config import HydraConfig
from hydra.errors import ConfigCompositionException, HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.cli.hydra_access import (
    BasicSweeper,
    ConfigLoader,
    Merge,
    hydra_errors,
    override_parser,
    plain,
)
from pql_hydra.config.overrides import GROUPS, check_keys, forced, is_choice, key_of
from pql_hydra.config.own_algorithm import OwnAlgorithm, with_keys
from pql_hydra.config.presets import drop_unused, fill_in
from pql_hydra.config.references import check_references
from pql_hydra.config.resolve import hardware_preset, prepare_simulator
from pql_hydra.core.settings import flatten
from pql_hydra.errors import InputError
from pql_hydra.errors.hints import other_name_hint
from pql_hydra.runtime.schedule import with_counts


class Loader(ConfigLoader):
    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *_: Any, **__: Any
    ) -> DictConfig:
        cfg = typed = self._first_look(overrides, run_mode)
        if run_mode == RunMode.MULTIRUN:  # what the jobs share is read from the first of them
            overrides = forced(self.jobs(overrides, typed)[0], self.options(overrides))
            cfg = self.as_written(overrides, RunMode.RUN)
        for group in ("algo", "task", "sim", "topology"):
            if not OmegaConf.is_dict(cfg.get(group)):
                raise InputError(f"{group}={cfg.get(group)}: must name one of the group's options.")
        if isinstance(cfg.get("checkpoint"), str):
            raise InputError(f"checkpoint is a group of keys. {other_name_hint('checkpoint', ())}")
        name = choice = cfg.hydra.runtime.choices["preset"]
        again, merge = choice == "auto", None
        if choice == "auto":  # which a file may have set as a plain key
            choice = str(cfg.preset).lower()
            name = choice if choice != "auto" else hardware_preset(cfg)
        if target := cfg.algo.get("target"):
            prepare_simulator(cfg)  # as the class imports torch
            again, merge = True, OwnAlgorithm(str(target), name, _algo_keys(overrides)).merge
        if again:
            cfg = self.as_written([*overrides, f"preset={name}"], RunMode.RUN, merge)
        cfg.preset, cfg.hydra.runtime.choices["preset"] = name, choice
        cfg.hydra.overrides = typed.hydra.overrides
        unresolved: Any = OmegaConf.to_container(typed.hydra.job)
        cfg.hydra.job.override_dirname = unresolved["override_dirname"]
        with open_dict(cfg), open_dict(cfg.task), as_current(cfg):
            shipped: Any = self.repository.load_config("preset/hardware/cpu.yaml")
            root: Any = self.repository.load_config("config.yaml")
            drop_unused(cfg, root.config, [key_of(x) for x in overrides])
            fill_in(cfg, dict(flatten(shipped.config)))
            with contextlib.suppress(InputError, OmegaConfBaseException):  # `resolve` will say
                if "sync_interval" in cfg.topology:
                    sizes = {"num_envs": cfg.num_envs, "topology": plain(cfg.topology)}
                    cfg.topology = with_counts(sizes)["topology"]
        return cfg

    def _first_look(self, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        """`as_written`, but beside an `algo.target`, it lets through keys that no file has."""
        try:
            return self.as_written(overrides, mode)
        except InputError:
            keys = _algo_keys(overrides)
            if not keys:
                raise
            cfg = self.as_written(
                overrides, mode, lambda files, chosen: with_keys(files.merge(chosen), keys)
            )
            if not OmegaConf.select(cfg, "algo.target"):
                raise
            return cfg

    def as_written(
        self, overrides: Sequence[str], mode: RunMode, merge: Merge | None = None
    ) -> DictConfig:
        """What Hydra alone composes. A sweep's own config leaves out what only its jobs have."""
        try:
            if mode == RunMode.RUN:
                cfg = self.compose(overrides, mode, merge)
                check_references(OmegaConf.to_container(cfg))
                return cfg
            hydras = [x for x in overrides if key_of(x).startswith("hydra")]
            choices = self._choices(overrides)
            cfg = self.compose([x for x in overrides if x in choices or x in hydras], mode)
        except ConfigCompositionException:
            cfg = self.compose(self._choices(overrides), mode, merge)
            check_keys(overrides, cfg, self.options(overrides))
            raise
        cfg.hydra.overrides.task = [x for x in overrides if x not in hydras]
        return cfg

    def with_groups_added(self, overrides: Sequence[str]) -> list[str]:
        """Puts a + before each group that no defaults list names, such as `experiment`."""
        choices, options = self._choices(overrides), self.options(overrides)
        unsure = [x for x in choices if x[0] not in "+~" and key_of(x) not in GROUPS]
        unsure = [x for x in unsure if options(key_of(x)) and not x.startswith("hydra")]
        if not unsure:
            return list(overrides)
        # One group's file may name another, so Hydra is asked which of the spellings it takes.
        tried = {x: f"{key_of(x)}={_one_option(x, options(key_of(x)))}" for x in unsure}
        for count in range(len(unsure)):
            for added in itertools.combinations(unsure, count):
                trial = [f"+{tried[x]}" if x in added else tried.get(x, x) for x in choices]
                with contextlib.suppress(HydraException):
                    self.compute_defaults_list("config", trial, RunMode.MULTIRUN)
                    return [f"+{x}" if x in added else x for x in overrides]
        return [f"+{x}" if x in unsure else x for x in overrides]

    def is_chosen_by_a_file(self, group: str, overrides: Sequence[str]) -> bool:
        """Whether a file that `overrides` choose has `override /GROUP` in its defaults."""
        others = [x for x in self._choices(overrides) if key_of(x) != group]
        if all(key_of(x) in GROUPS for x in others):
            return False
        with hydra_errors():
            found = self.compute_defaults_list("config", others, RunMode.MULTIRUN)
        return group in found.overrides.override_choices

    def _choices(self, overrides: Sequence[str]) -> list[str]:
        """The overrides that decide which files are read."""
        options = self.options(overrides)
        return [x for x in overrides if is_choice(x, options) or key_of(x) == "hydra.searchpath"]

    def jobs(self, overrides: Sequence[str], sweep: DictConfig) -> list[list[str]]:
        """The overrides of each job, less any range that a sweeper will search."""
        params = sweep.hydra.sweeper.get("params") or {}
        lines = {key_of(x): x for x in [*(f"{k}={v}" for k, v in params.items()), *overrides]}
        parsed = override_parser(self).parse_overrides(list(lines.values()))
        known = [x for x in parsed if x.is_discrete_sweep() or not x.is_sweep_override()]
        return BasicSweeper.split_arguments(known, None)[0]


def _algo_keys(overrides: Sequence[str]) -> list[str]:
    return [key_of(x) for x in overrides if x.startswith("algo.")]


def _one_option(override: str, options: Sequence[str]) -> str:
    """The option that it picks, or one that stands in for those of a sweep."""
    first = override.partition("=")[2].split(",")[0]
    return first if first in options else options[0]


@contextlib.contextmanager
def as_current(cfg: DictConfig) -> Iterator[None]:
    """Inside, `${hydra:...}` reads `cfg`."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, cfg
    try:
        yield
    finally:
        holder.cfg = before
