"""Merges the files that Hydra has chosen, and notes which of them each value came from."""

from __future__ import annotations

from typing import Any, Callable, Iterable, List

from omegaconf import DictConfig, OmegaConf

from pql_hydra.cli.hydra_access import ConfigFile, ConfigFiles

#: The files whose values are only defaults, which a preset replaces. Any other file's values stay.
DEFAULT_FILES = (
    *("algo/ppo", "algo/distill", "algo/td3", "algo/sac", "algo/tqc"),
    *("config", "sim/auto", "sim/mujoco", "sim/warp", "topology/pql", "logger/wandb"),
)
Choose = Callable[[ConfigFiles, List[ConfigFile]], List[ConfigFile]]


class Layers:
    """For one composition. `keys` are those that overrides will set, and `choose` may change the
    list of files."""

    def __init__(self, keys: Iterable[str], choose: Choose | None = None) -> None:
        self._keys, self._choose = keys, choose
        self.files: dict[str, dict[str, Any]] = {}  # the dotted keys and values of each
        self.defaults: dict[str, Any] = {}  # those of DEFAULT_FILES, where a chosen file wins
        self.unknown: list[str] = []  # the `keys` that no file has

    def merge(self, files: ConfigFiles, chosen: list[ConfigFile]) -> DictConfig:
        if self._choose:
            chosen = self._choose(files, chosen)
        root = [file.config_path for file in chosen].index("config")  # Hydra's own come before it
        # Defaults go first, so that topology/pql does not undo what a task's file has set.
        ours = sorted(chosen[root:], key=lambda file: not _goes_first(str(file.config_path)))
        cfg = files.merge([*chosen[:root], *ours])

        self.files = {str(x.config_path): files.values(x.config_path, x.package) for x in ours}
        for path in sorted(DEFAULT_FILES, key=self.files.__contains__):
            self.defaults.update(self.files.get(path) or files.values(path))
        merged = OmegaConf.to_container(cfg)
        self.unknown = [key for key in self._keys if not _has(merged, key)]
        for key in self.unknown:  # Hydra would refuse it, but our own check knows more
            OmegaConf.update(cfg, key, None)
        return cfg

    def keys_outside(self, paths: Iterable[str]) -> set[str]:
        """The keys that any other file sets."""
        return {key for path in self.files.keys() - set(paths) for key in self.files[path]}


def _goes_first(path: str) -> bool:
    return path in DEFAULT_FILES or path.startswith("preset/hardware/")


def _has(node: Any, key: str) -> bool:
    for name in key.split("."):
        if isinstance(node, list):  # whose index Hydra checks
            return True
        if not isinstance(node, dict) or name not in node:
            return False
        node = node[name]
    return True
