"""Composes `cfg/` with overrides. Leaves Hydra's global state alone, so it works inside
someone else's Hydra app."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping, Sequence

from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pql_hydra.cli.hydra_access import (
    as_current,
    create_config_search_path,
    escaped,
    hydra_errors,
    plain,
)
from pql_hydra.cli.overrides import key_of, tidy, with_groups_added
from pql_hydra.config.config_file import from_mapping
from pql_hydra.config.inheritance import with_inherited
from pql_hydra.config.loader import Loader
from pql_hydra.config.resolve import resolve
from pql_hydra.errors import InputError
from pql_hydra.settings import flatten
from pql_hydra.storage.migration import upgraded_config

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package when installed from a wheel, and beside it in a checkout.
CFG_DIR = next(path for path in (_PACKAGE / "cfg", _PACKAGE.parent / "cfg") if path.is_dir())

BY_MACHINE = ("device", "threads", "sim.name", "sim.threads")  # which `resolve` works out


@dataclass(frozen=True)
class Request:
    """A composed config that is not yet validated or fitted to the hardware."""

    values: dict[str, Any]
    folder: Path
    given: Mapping[str, str] = field(default_factory=dict)  # what the user set, as it was typed
    is_sweep: bool = False  # whether a file or an override set `hydra.mode` to MULTIRUN


class Composer:
    def __init__(self, config_dir: str | Path | None = None) -> None:
        setup_globals()
        if not OmegaConf.has_resolver("unique"):
            OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:6], use_cache=True)
        self.config_dir = str(Path(config_dir).resolve()) if config_dir else None
        search_path = create_config_search_path(str(CFG_DIR))
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise InputError(f"--config-dir {config_dir}: there is no such folder.")
            anchor = SearchPathQuery(provider="schema")
            search_path.prepend("command-line", f"file://{self.config_dir}", anchor)
        self.loader = Loader(search_path)

    def overrides(
        self, arguments: Sequence[str], values: Mapping[str, Any] | None = None
    ) -> list[str]:
        """Overrides from a config file's `values`, then the user's `arguments`."""
        with hydra_errors():
            options = self.loader.options(arguments)
        given = [tidy(argument, options) for argument in arguments]
        values = with_inherited(upgraded_config(values or {}), given)
        from_file = from_mapping(values, options, given)
        from_file = [tidy(override, options) for override in from_file]
        with hydra_errors():
            return with_groups_added(self.loader, from_file + given)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        with hydra_errors():
            return self.loader.load_configuration("config", list(overrides), mode)

    def request(self, overrides: Sequence[str]) -> Request:
        given = {key_of(item): item.partition("=")[2].strip("'") for item in overrides}
        cfg = self.compose(overrides)
        with hydra_errors(), as_current(cfg):
            text = repr(OmegaConf.to_container(cfg))
            if used := [key for key in BY_MACHINE if f"${{{key}}}" in text]:
                settled = dict(flatten(resolve(job_values(cfg)).model_dump()))
                for key in used:
                    OmegaConf.update(cfg, key, settled[key])
            folder = Path(str(cfg.hydra.run.dir)).expanduser().resolve()
            cfg.hydra.runtime.output_dir = escaped(str(folder))
            return Request(job_values(cfg), folder, given, cfg.hydra.mode == RunMode.MULTIRUN)


def job_values(cfg: DictConfig) -> dict[str, Any]:
    """Every key but Hydra's own, with references resolved."""
    values = {str(key): cfg[key] for key in cfg if key != "hydra"}
    return {key: plain(x) if OmegaConf.is_config(x) else x for key, x in values.items()}
