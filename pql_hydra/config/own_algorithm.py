"""The defaults of a user's own algorithm: those of the shipped one that it builds on."""

from __future__ import annotations

import inspect
from typing import Any, Collection

from omegaconf import DictConfig
from pydantic_core import to_jsonable_python

from pql_hydra.algorithms.registry import get_algorithm_spec, shipped_base, spec_of
from pql_hydra.cli.hydra_access import escaped
from pql_hydra.config.layers import ALGO_FILES
from pql_hydra.errors import InputError

#: Whose file gives its values to a class that derives from no shipped algorithm.
BASE_OF_ENGINE = {"off_policy": "tqc", "on_policy": "ppo"}
DEFAULT_ALGO = "tqc"  # as in cfg/config.yaml


class OwnAlgorithm:
    """An `algo` node with a `target`, or from a file of the user's. `paths` are the files that
    were chosen with it. Importing the target imports torch."""

    def __init__(self, algo: DictConfig, paths: Collection[str]) -> None:
        self._options = [name for path, name in ALGO_FILES.items() if path in paths]
        self._class: Any = None
        self.base: str | None = None  # the shipped algorithm whose files are to be added
        if not algo.get("target"):
            self.base = get_algorithm_spec(str(algo.get("name", ""))).name
            return
        try:
            self._class = spec_of({"target": str(algo.target)}).algorithm_class
        except InputError:
            if not self._options:
                raise
            return  # a sweep's class may be installed only where jobs run. `resolve` imports it
        self.base = self._missing_base(algo)

    def _missing_base(self, algo: DictConfig) -> str | None:
        base, engine = shipped_base(self._class), self._class.Settings.model_fields["engine"]
        if base is None:
            is_suited = self._options and algo.engine == engine.default
            return None if is_suited else BASE_OF_ENGINE[engine.default]
        base_class = get_algorithm_spec(base).algorithm_class
        for name in self._options:
            option = get_algorithm_spec(name).algorithm_class
            if option is base_class:
                return None
            if name != DEFAULT_ALGO and not issubclass(base_class, option):
                raise InputError(
                    f"algo.target={algo.target} derives from {base}, so it does not suit "
                    f"algo={algo.name}. Choose algo={base}."
                )
        return base

    def fit_to_settings(self, algo: DictConfig, own: Collection[str]) -> list[str]:
        """Shipped files neither give a class keys that it lacks, nor hide the defaults that it
        declares. The keys in `own` stay as they are. Returns those that took such a default."""
        if self._class is None:
            return []
        from pql_hydra.core.algorithm import AlgorithmSettings

        fields, declared = self._class.Settings.model_fields, _declared(self._class.Settings)
        if self._options and not shipped_base(self._class):  # as a copy of that option's class
            declared &= set(AlgorithmSettings.model_fields)
        taken = []
        for key in set(map(str, algo)) - {"name", "target"}:
            if f"algo.{key}" in own:
                continue
            if key not in fields:
                del algo[key]
            elif key in declared and not fields[key].is_required():
                default = fields[key].get_default(call_default_factory=True)
                algo[key] = escaped(to_jsonable_python(default))
                taken.append(f"algo.{key}")
        return taken


def _declared(settings: type) -> set[str]:
    """The fields that the user's own classes declare."""
    annotations = getattr(inspect, "get_annotations", lambda x: vars(x).get("__annotations__", {}))
    own = [cls for cls in settings.__mro__ if not cls.__module__.startswith("pql_hydra.")]
    return {name for cls in own for name in annotations(cls)}
