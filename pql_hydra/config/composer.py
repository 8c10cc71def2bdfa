"""Composes `cfg/` with overrides. Leaves Hydra's global state alone, so it works inside
someone else's Hydra app."""

from __future__ import annotations

import contextlib
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pql_hydra.config import overrides as typed
from pql_hydra.config.schema import Config, flatten
from pql_hydra.core.errors import InputError
from pql_hydra.core.migration import upgraded_config

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package when installed from a wheel, and beside it in a checkout.
CFG_DIR = next(path for path in (_PACKAGE / "cfg", _PACKAGE.parent / "cfg") if path.is_dir())


@dataclass(frozen=True)
class Request:
    """A composed config that is not yet validated or fitted to the hardware."""

    values: dict[str, Any]
    folder: Path
    given: tuple[str, ...] = ()  # the keys that the user set


@contextlib.contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        text = str(error).split("Config search path:")[0].strip()
        if "Ambiguous value" in text:
            text = f"{text.splitlines()[0]}: add -m to sweep, or write a list as [a,b]."
        raise InputError(text or f"{error.__cause__}") from None


class Composer:
    def __init__(self, config_dir: str | Path | None = None, root: Path = CFG_DIR) -> None:
        setup_globals()
        if not OmegaConf.has_resolver("unique"):
            OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:6])
        self.search_path = create_config_search_path(str(root))
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise InputError(f"--config-dir {config_dir}: there is no such folder.")
            anchor = SearchPathQuery(provider="schema")
            self.search_path.prepend("command-line", f"file://{Path(config_dir).resolve()}", anchor)
        self.loader = ConfigLoaderImpl(self.search_path)

    def overrides(
        self, arguments: Sequence[str], values: Mapping[str, Any] | None = None
    ) -> list[str]:
        """Checked overrides from a config file's `values`, then the user's `arguments`."""
        options = self.loader.get_group_options
        given = [typed.tidy(argument, options) for argument in arguments]
        from_file = typed.from_mapping(upgraded_config(values or {}), options, given)
        result = [typed.tidy(override, options) for override in from_file] + given
        if not any(typed.key_of(override) == "resume" for override in given):
            known = self._known_keys(result)
            typed.check_keys(given, known)
            typed.check_keys(result, known, "the config file's ")
        return result

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        with hydra_errors():
            return self.loader.load_configuration("config", list(overrides), mode)

    def request(self, overrides: Sequence[str]) -> Request:
        given = tuple(map(typed.key_of, overrides))
        if "resume" in given:  # the keys are judged against the saved config, not this one
            overrides = [
                item if item[0] in "+~" or typed.key_of(item) in typed.GROUPS else f"++{item}"
                for item in overrides
            ]
        cfg = self.compose(overrides)
        with hydra_errors(), open_dict(cfg):
            folder = Path(str(cfg.hydra.run.dir)).expanduser().resolve()
            del cfg["hydra"]
            return Request(plain(cfg), folder, given)

    def _known_keys(self, overrides: Sequence[str]) -> set[str]:
        """The keys of every option that `overrides` choose or sweep over."""
        choices: dict[str, list[str]] = {}
        for override in overrides:
            head, _, value = override.partition("=")
            if head in typed.GROUPS:
                choices[head] = (
                    self.loader.get_group_options(head) if "(" in value else value.split(",")
                )
        known = set(Config.model_fields)
        for index in range(max(map(len, choices.values()), default=1)):
            cfg = self.compose([f"{k}={v[index % len(v)]}" for k, v in choices.items()])
            values: Any = OmegaConf.to_container(cfg)
            known.update(
                key for key, _ in flatten(values) if not key.startswith(("hydra", "task.presets"))
            )
        return known | {"task.kwargs"}


def plain(cfg: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    return values
