"""Merges the files of the chosen options, and notes which of them each value came from."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple, Sequence

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pql_hydra.algorithms.registry import SHIPPED_NAMES
from pql_hydra.cli.hydra_access import ConfigFile, ConfigLoader, values_in

ALGO_FILES = {f"algo/{name}": name for name in SHIPPED_NAMES}
#: The files whose values are only defaults, which a preset replaces. Any other file's values stay.
DEFAULT_FILES = (
    "algo/ppo",
    "algo/distill",
    "algo/td3",
    "algo/sac",
    "algo/tqc",
    "config",
    "sim/auto",
    "sim/mujoco",
    "sim/warp",
    "topology/pql",
    "logger/wandb",
)


class Layers(NamedTuple):
    cfg: DictConfig
    files: dict[str, dict[str, Any]]  # the dotted keys and values of each
    defaults: dict[str, Any]  # those of DEFAULT_FILES, where a chosen file wins

    def has(self, key: str) -> bool:
        """Whether a file has this key, or keys below it."""
        return any(f"{known}.".startswith(f"{key}.") for known in self.keys_outside(()))

    def keys_outside(self, paths: Iterable[str]) -> set[str]:
        """The keys that any other file sets."""
        return {key for path in self.files.keys() - set(paths) for key in self.files[path]}


def merge_layers(loader: ConfigLoader, choices: Sequence[str], base: str | None) -> Layers:
    """`choices` are the overrides that decide which files are read. `base` is a shipped algorithm,
    whose files take the place of any other's."""
    files: dict[str, dict[str, Any]] = {}

    def arrange(chosen: list[ConfigFile], repository: Any) -> list[ConfigFile]:
        after_root = [file.config_path for file in chosen].index("config") + 1
        groups = chosen[after_root:]
        if base:
            keys = [x for x in choices if x.startswith(("preset=", "hydra.searchpath="))]
            usual = loader.compute_defaults_list("config", [*keys, f"algo={base}"], RunMode.RUN)
            others = [file for file in groups if not _is_shipped_algorithms(file)]
            groups = [*filter(_is_shipped_algorithms, usual.defaults), *others]
        # Defaults go first, so that topology/pql does not undo what a task's file has set.
        groups.sort(key=lambda file: not _goes_first(str(file.config_path)))
        for file in [chosen[after_root - 1], *groups]:
            path = str(file.config_path)
            files[path] = values_in(repository, path, file.package)
        return [*chosen[:after_root], *groups]

    cfg = loader.compose(choices, RunMode.RUN, arrange)
    OmegaConf.clear_cache(cfg)  # or every later run would get this one's ${now:...}
    defaults: dict[str, Any] = {}
    for path in sorted(DEFAULT_FILES, key=lambda path: path in files):
        defaults.update(files.get(path) or values_in(loader.repository, path, "algo"))
    return Layers(cfg, files, defaults)


def _is_shipped_algorithms(file: ConfigFile) -> bool:
    """Whether it is such an algorithm's file, or one of its presets."""
    return file.config_path in ALGO_FILES or file.parent in ALGO_FILES


def _goes_first(path: str) -> bool:
    return path in DEFAULT_FILES or path.startswith("preset/hardware/")
