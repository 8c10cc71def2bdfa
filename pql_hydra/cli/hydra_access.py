"""Hydra without its global state, so that we work inside someone else's Hydra app.

Hydra has no public way to do that. This is the only file that imports its private modules.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import pickle
from pathlib import Path
from typing import Any, Callable, Hashable, Iterator, List, Sequence, TypeVar

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault as ConfigFile
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.plugins.completion_plugin import DefaultCompletionPlugin
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.core.settings import flatten
from pql_hydra.errors import InputError

__all__ = ["BasicSweeper", "ConfigFile", "Hydra", "create_config_search_path", "get_args_parser"]

#: Merges the files that a defaults list has chosen, before any override sets a key.
Merge = Callable[["ConfigFiles", List[ConfigFile]], DictConfig]
T = TypeVar("T")
_functions = functools.lru_cache(maxsize=None)(create_functions)


def override_parser(loader: ConfigLoader | None = None) -> OverridesParser:
    """`loader` lists the options that a `glob(...)` matches."""
    return OverridesParser(_functions(), loader)


@functools.lru_cache(maxsize=4096)
def parsed(override: str) -> Override:
    """Hydra's parser is slow, and each override is read several times. Do not change the result."""
    return override_parser().parse_overrides([override])[0]


class _Copies:
    """The latest results of slow work. Hydra changes what it is given, so each use gets a copy,
    and unpickling is the quickest way to make one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[Hashable, bytes] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (kept := self._kept.pop(key, None)) is None:
            made = make()
            try:
                kept = pickle.dumps(made)
            except pickle.PicklingError:  # in a cluster's job, Hydra has imported its plugins twice
                return made
        self._kept[key] = kept
        for oldest in list(self._kept)[: -self._size]:
            self._kept.pop(oldest, None)
        return pickle.loads(kept)


_loaded, _values, _merged = _Copies(256), _Copies(256), _Copies(64)


class _NoSchemas:
    """Hydra would check each file against any stored schema of its name, such as the "config" of
    the app that we run inside."""

    def load_config(self, config_path: str) -> ConfigResult:
        raise ConfigLoadError(config_path)


class _Repository(ConfigRepository):
    """Parses a file once for each content that it has had."""

    def version(self, config_path: str) -> Hashable | None:
        """What changes when the config does. None if that cannot be told."""
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        if source is None:
            return None
        if source.scheme() == "file":
            content = Path(source.path, source._normalize_file_name(config_path)).read_bytes()
            return source.provider, source.path, config_path, content
        is_hydras = source.provider in ("hydra", "schema") and config_path.startswith("hydra/")
        return config_path if is_hydras else None

    def load_config(self, config_path: str) -> ConfigResult | None:
        load = functools.partial(super().load_config, config_path)
        version = self.version(config_path)
        return load() if version is None else _loaded.get(version, load)

    def get_schema_source(self) -> Any:
        return _NoSchemas()

    def __deepcopy__(self, _memo: Any) -> _Repository:
        """Hydra copies it to replace its list of sources, and would copy every stored schema."""
        return copy.copy(self)


class ConfigFiles:
    """The files on a search path."""

    def __init__(self, loader: ConfigLoader, repository: Any) -> None:
        self._loader, self._repository = loader, repository

    def chosen_by(self, overrides: Sequence[str]) -> list[ConfigFile]:
        """In the order in which they are merged."""
        choices = [parsed(override) for override in overrides]
        return create_defaults_list(self._fresh(), "config", choices, True, False).defaults

    def merge(self, files: list[ConfigFile]) -> DictConfig:
        def merge() -> DictConfig:
            hydras = ConfigLoaderImpl._compose_config_from_defaults_list
            cfg = hydras(self._loader, files, self._fresh())
            OmegaConf.clear_cache(cfg)  # or every later run would get this one's ${now:...}
            return cfg

        versions = tuple(self._repository.delegate.version(file.config_path) for file in files)
        if None in versions:
            return merge()
        return _merged.get((versions, tuple(file.package for file in files)), merge)

    def values(self, path: Any, package: str | None = None) -> dict[str, Any]:
        """One file's dotted keys, under `package` or else under its group."""

        def read() -> Any:
            return OmegaConf.to_container(self._repository.load_config(path).config)

        version = self._repository.delegate.version(path)
        nested = read() if version is None else _values.get(version, read)
        prefix = path.rpartition("/")[0] if package is None else package
        if not isinstance(nested, dict):
            return {prefix: nested}
        return dict(flatten(nested, f"{prefix}." if prefix else ""))

    def _fresh(self) -> CachingConfigRepository:
        """A merge takes over the nodes of the files that it has loaded."""
        return CachingConfigRepository(self._repository.delegate)


class ConfigLoader(ConfigLoaderImpl):
    """Hydra's loader, less its repeated work, and with a say in how files are merged."""

    _merge: Merge | None = None

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = _Repository(search_path)

    def compose(
        self, overrides: Sequence[str], mode: RunMode, merge: Merge | None = None
    ) -> DictConfig:
        loader = copy.copy(self)
        loader._merge = merge
        return ConfigLoaderImpl.load_configuration(loader, "config", list(overrides), mode)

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
        return (self._merge or ConfigFiles.merge)(ConfigFiles(self, repo), defaults)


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
