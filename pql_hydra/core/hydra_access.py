"""Hydra without its global state, so that we work inside someone else's Hydra app.

Hydra has no public way to do that. This is the only file that imports its private modules.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl as ConfigLoader
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.core.errors import InputError

__all__ = ["BasicSweeper", "ConfigLoader", "Hydra", "create_config_search_path", "get_args_parser"]


@contextlib.contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        text = str(error).split("Config search path:")[0].strip() or str(error.__cause__)
        if "Ambiguous value" in text:
            text = f"{text.splitlines()[0]}: add -m to sweep, or write a list as [a,b]."
        if "Interpolation key" in text:
            text += "\n${NAME} stands for the config key NAME. To keep it as text, write \\${NAME}."
        raise InputError(text) from None


def plain(cfg: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    return values
