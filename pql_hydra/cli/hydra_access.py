"""Hydra without its global state, so that we work inside someone else's Hydra app.

Hydra has no public way to do that. This is the only file that imports its private modules.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import pickle
import re
from pathlib import Path
from typing import Any, Callable, Hashable, Iterator, List, Mapping, Sequence, TypeVar

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault as ConfigFile
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.plugins.completion_plugin import DefaultCompletionPlugin
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.errors import InputError
from pql_hydra.settings import flatten

__all__ = ["BasicSweeper", "ConfigFile", "Hydra", "create_config_search_path", "get_args_parser"]

#: Given the files that a defaults list has chosen and their repository, returns those to merge.
Arrange = Callable[[List[ConfigFile], Any], List[ConfigFile]]
T = TypeVar("T")
CACHE_SIZE = 256
_functions = functools.lru_cache(maxsize=None)(create_functions)
_loaded: dict[Hashable, bytes] = {}  # each version of a file
_composed: dict[Hashable, bytes] = {}  # a result, with the versions of the files that it read


def override_parser(loader: ConfigLoader | None = None) -> OverridesParser:
    """`loader` lists the options that a `glob(...)` matches."""
    return OverridesParser(_functions(), loader)


@functools.lru_cache(maxsize=4096)
def parsed(override: str) -> Override:
    """Hydra's parser is slow, and each override is read several times. Do not change the result."""
    return override_parser().parse_overrides([override])[0]


def _keep(cache: dict[Any, Any], key: Hashable, value: Any) -> None:
    """Hydra changes what it is given, so each use gets a copy, which unpickling makes quickest."""
    # In a cluster's job, Hydra has imported its plugins twice, and their configs do not pickle.
    with contextlib.suppress(pickle.PicklingError):
        cache[key] = pickle.dumps(value)
    for oldest in list(cache)[:-CACHE_SIZE]:
        cache.pop(oldest, None)


class _NoSchemas:
    """Hydra would check each file against any stored schema of its name, such as the "config" of
    the app that we run inside."""

    def load_config(self, config_path: str) -> ConfigResult:
        raise ConfigLoadError(config_path)


class _Repository(ConfigRepository):
    """Parses a file once for each content that it has had."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.versions_read: dict[str, Hashable | None] = {}

    def version(self, config_path: str) -> Hashable | None:
        """What changes when the config does. None if that cannot be told."""
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        if source is None:
            return "missing"
        if source.scheme() == "file":
            content = Path(source.path, source._normalize_file_name(config_path)).read_bytes()
            return source.provider, source.path, config_path, content
        is_hydras = source.provider in ("hydra", "schema") and config_path.startswith("hydra/")
        return config_path if is_hydras else None

    def load_config(self, config_path: str) -> ConfigResult | None:
        version = self.versions_read[config_path] = self.version(config_path)
        if kept := _loaded.get(version):
            return pickle.loads(kept)
        result = super().load_config(config_path)
        if version is not None:
            _keep(_loaded, version, result)
        return result

    def get_schema_source(self) -> Any:
        return _NoSchemas()

    def __deepcopy__(self, _memo: Any) -> _Repository:
        """Hydra copies it to replace its list of sources, and would copy every stored schema."""
        return copy.copy(self)


def values_in(repository: Any, config_path: str, package: str | None) -> dict[str, Any]:
    """One file's dotted keys, where it is merged under `package`."""
    values: Any = OmegaConf.to_container(repository.load_config(config_path).config)
    return dict(flatten({package: values} if package else values))


class ConfigLoader(ConfigLoaderImpl):
    """Hydra's loader, less its repeated work, and with a say in which files are merged."""

    _arrange: Arrange | None = None
    repository: _Repository

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = _Repository(search_path)

    def compose(
        self, overrides: Sequence[str], mode: RunMode, arrange: Arrange | None = None
    ) -> DictConfig:
        loader = copy.copy(self)
        loader._arrange = arrange
        return ConfigLoaderImpl.load_configuration(loader, "config", list(overrides), mode)

    def cached(self, key: Hashable, compose: Callable[[], T]) -> T:
        """`compose()`, or a copy of its earlier result if no file that it read has changed."""
        repository = self.repository
        key = key, *(source.full_path() for source in repository.get_sources())
        if kept := _composed.get(key):
            versions, result = pickle.loads(kept)
            if all(repository.version(path) == version for path, version in versions.items()):
                return result
        repository.versions_read.clear()
        result = compose()
        if None not in repository.versions_read.values():
            _keep(_composed, key, (repository.versions_read, result))
        return result

    def set_keys(self, cfg: DictConfig, settings: Sequence[str]) -> None:
        """Applies overrides that choose no file to a composed config."""
        overrides = [parsed(setting) for setting in settings]
        self.validate_sweep_overrides_legal(overrides, RunMode.RUN, from_shell=True)
        self._apply_overrides_to_config(overrides, cfg)

    def options(self, overrides: Sequence[str] = ()) -> Callable[[str], list[str]]:
        """Lists a group's options, also on any `hydra.searchpath` among `overrides`."""
        paths = [x for x in overrides if x.startswith("hydra.searchpath=")]
        if not paths:
            return self.repository.get_group_options
        return self._parse_overrides_and_create_caching_repo("config", paths)[1].get_group_options

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        read = [parsed(override) for override in overrides]
        repository = CachingConfigRepository(self.repository)
        self._process_config_searchpath(config_name, read, repository)
        return read, repository

    def _compose_config_from_defaults_list(
        self, defaults: list[ConfigFile], repo: Any
    ) -> DictConfig:
        files = self._arrange(defaults, repo) if self._arrange else defaults
        return super()._compose_config_from_defaults_list(files, repo)


def record_command(cfg: DictConfig, overrides: Sequence[str]) -> None:
    """Makes the `hydra` node say what it would, had Hydra just composed `cfg` from `overrides`."""
    job, read = cfg.hydra.job, [parsed(override) for override in overrides]
    ours = [override for override in read if not override.is_hydra_override()]
    cfg.hydra.overrides.task = [x.input_line for x in ours]
    cfg.hydra.overrides.hydra = [x.input_line for x in read if x.is_hydra_override()]
    job.override_dirname = get_overrides_dirname(ours, **job.config.override_dirname)
    cfg.hydra.runtime.cwd = os.getcwd()
    with open_dict(job.env_set):
        job.env_set.update({name: os.environ[name] for name in job.env_copy})


def completions(loader: ConfigLoader, arguments: Sequence[str], word: str) -> list[str]:
    """The keys and options that start with `word`, after `arguments`."""
    return DefaultCompletionPlugin(loader)._query("config", " ".join([*arguments, word]))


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


def escaped(value: Any) -> Any:
    """So that OmegaConf reads any `${...}` in it as text."""
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


@contextlib.contextmanager
def as_current(cfg: DictConfig) -> Iterator[None]:
    """Inside, `${hydra:...}` reads `cfg`."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, cfg
    try:
        yield
    finally:
        holder.cfg = before
