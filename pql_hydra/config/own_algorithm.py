"""The defaults of a user's own algorithm: those of the shipped one that its class derives from."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any, Sequence

from omegaconf import DictConfig, OmegaConf
from pydantic_core import to_jsonable_python

from pql_hydra.algorithms.registry import SHIPPED_NAMES, get_algorithm_spec, shipped_base, spec_of
from pql_hydra.cli.hydra_access import ConfigFile, ConfigFiles
from pql_hydra.config.yaml_file import escaped
from pql_hydra.errors import InputError

DEFAULT_ALGO = "tqc"  # as in cfg/config.yaml


@dataclass(frozen=True)
class OwnAlgorithm:
    """Merges the config's files for the class that `target` names. Importing it imports torch."""

    target: str
    preset: str
    keys: Sequence[str]  # the `algo.*` keys that overrides set, which the class will judge

    def merge(self, files: ConfigFiles, chosen: list[ConfigFile]) -> DictConfig:
        options = [name for name in SHIPPED_NAMES if f"algo/{name}" in _paths(chosen)]
        try:
            cls = spec_of({"target": self.target}).algorithm_class
        except InputError:
            if not options:
                raise
            # A sweep's class may be installed only where jobs run. `resolve` imports it there.
            return with_keys(files.merge(chosen), self.keys)
        base = shipped_base(cls)
        if base is not None:
            chosen = self._built_on(base, options, files, chosen)
        cfg = files.merge(chosen)
        own = files.merge([file for file in chosen if not files.is_shipped(file)]).get("algo", {})
        _fit_to_settings(cfg.algo, cls.Settings, base is not None, set(own))
        return with_keys(cfg, self.keys)

    def _built_on(
        self, base: str, options: list[str], files: ConfigFiles, chosen: list[ConfigFile]
    ) -> list[ConfigFile]:
        """`chosen`, with the files of `base` in place of another shipped algorithm's."""
        for name in options:
            option = get_algorithm_spec(name).algorithm_class
            if option is get_algorithm_spec(base).algorithm_class:
                return chosen
            if name != DEFAULT_ALGO and not issubclass(
                get_algorithm_spec(base).algorithm_class, option
            ):
                raise InputError(
                    f"algo.target={self.target} derives from {base}, so it does not suit "
                    f"algo={name}. Choose algo={base}."
                )
        others = {f"algo/{name}" for name in options}
        kept = [file for file in chosen if not {file.config_path, file.parent} & others]
        added = [
            file
            for file in files.chosen_by([f"algo={base}", f"preset={self.preset}"])
            if f"algo/{base}" in (file.config_path, file.parent)
        ]
        # The algorithm's place: after the root and the hardware's preset, and before the task.
        place = max(
            number
            for number, path in enumerate(_paths(kept), start=1)
            if path == "config" or path.startswith("preset/hardware/")
        )
        return [*kept[:place], *added, *kept[place:]]


def with_keys(cfg: DictConfig, keys: Sequence[str]) -> DictConfig:
    """Makes room for overrides to set `keys`."""
    present = set(cfg.algo)
    for key in keys:
        if key.split(".")[1] not in present:
            OmegaConf.update(cfg, key, None)
    return cfg


def _fit_to_settings(algo: DictConfig, settings: Any, has_base: bool, own: set[Any]) -> None:
    """Shipped files neither give a class keys that it lacks, nor hide the defaults that it
    declares. `own` are the keys that the user's files set, which stay as they are."""
    from pql_hydra.core.algorithm import AlgorithmSettings

    fields = settings.model_fields
    if "without" in algo:
        algo.without = [key for key in algo.without if key.replace("algo.", "") not in fields]
    declared = _declared(settings)
    if not has_base:  # a copy of a shipped class declares the keys of that one's file
        declared &= set(AlgorithmSettings.model_fields)
    for key in set(map(str, algo)) - own - {"name", "target", "without"}:
        if key not in fields:
            if f"algo.{key}" not in algo.get("without", ()):
                del algo[key]
        elif key in declared and not fields[key].is_required():
            default = fields[key].get_default(call_default_factory=True)
            algo[key] = escaped(to_jsonable_python(default))


def _declared(settings: type) -> set[str]:
    """The fields that the user's own classes declare."""
    annotations = getattr(inspect, "get_annotations", lambda x: vars(x).get("__annotations__", {}))
    own = [cls for cls in settings.__mro__ if not cls.__module__.startswith("pql_hydra.")]
    return {name for cls in own for name in annotations(cls)}


def _paths(files: list[ConfigFile]) -> list[str]:
    return [str(file.config_path) for file in files]
