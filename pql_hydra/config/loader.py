"""Hydra's config loader, with the preset chosen and filled in. Sweepers and launchers compose
through it too, so every interpolation sees the value that runs."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Sequence

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.config.overrides import check_keys, forced, is_choice, key_of
from pql_hydra.config.presets import drop_unused, fill_in
from pql_hydra.config.references import check_references
from pql_hydra.config.resolve import hardware_preset
from pql_hydra.core.errors import InputError
from pql_hydra.core.hydra_access import BasicSweeper, ConfigLoader, plain
from pql_hydra.core.settings import flatten
from pql_hydra.runtime.schedule import with_counts


class Loader(ConfigLoader):
    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *_: Any, **__: Any
    ) -> DictConfig:
        cfg = typed = self.as_written(overrides, run_mode)
        if run_mode == RunMode.MULTIRUN:  # what the jobs share is read from the first of them
            overrides = self.jobs(overrides, typed)[0]
            cfg = self.as_written(overrides := forced(overrides), RunMode.RUN)
        for group in ("algo", "task", "sim", "topology"):
            if not OmegaConf.is_dict(cfg.get(group)):
                raise InputError(f"{group}={cfg.get(group)}: must name one of the group's options.")
        name = choice = cfg.hydra.runtime.choices["preset"]
        if choice == "auto":  # which a file may have set as a plain key
            choice = str(cfg.preset).lower()
            name = choice if choice != "auto" else hardware_preset(cfg)
            cfg = self.as_written([*overrides, f"preset={name}"], RunMode.RUN)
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

    def as_written(self, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        """What Hydra alone composes. A sweep's own config leaves out what only its jobs have."""
        try:
            if mode == RunMode.RUN:
                cfg = super().load_configuration("config", list(overrides), mode)
                check_references(OmegaConf.to_container(cfg))
                return cfg
            shared = [x for x in overrides if is_choice(x) or key_of(x).startswith("hydra")]
            cfg = super().load_configuration("config", shared, mode)
        except ConfigCompositionException:
            cfg = super().load_configuration("config", list(filter(is_choice, overrides)), mode)
            check_keys(overrides, cfg)
            raise
        cfg.hydra.overrides.task = [x for x in overrides if not key_of(x).startswith("hydra")]
        return cfg

    def jobs(self, overrides: Sequence[str], sweep: DictConfig) -> list[list[str]]:
        """The overrides of each job, less any range that a sweeper will search."""
        params = sweep.hydra.sweeper.get("params") or {}
        lines = {key_of(x): x for x in [*(f"{k}={v}" for k, v in params.items()), *overrides]}
        parsed = OverridesParser.create(self).parse_overrides(list(lines.values()))
        known = [x for x in parsed if x.is_discrete_sweep() or not x.is_sweep_override()]
        return BasicSweeper.split_arguments(known, None)[0]


@contextlib.contextmanager
def as_current(cfg: DictConfig) -> Iterator[None]:
    """Inside, `${hydra:...}` reads `cfg`."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, cfg
    try:
        yield
    finally:
        holder.cfg = before
