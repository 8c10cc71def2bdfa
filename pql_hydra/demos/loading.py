"""The episodes that `algo.demos` names, and a run's own copy of them."""

from __future__ import annotations

from pathlib import Path

from pql_hydra.core.env import Env
from pql_hydra.demos.fit import require_fit
from pql_hydra.demos.minari_data import read_minari
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError
from pql_hydra.storage.episodes import Episodes, read_episodes


def load_demos(source: str, task: TaskSettings, env: Env) -> Episodes:
    """For a new run."""
    try:
        episodes = _read(source, task)
        require_fit(episodes, env)
    except InputError as error:
        raise InputError(f"algo.demos={source}: {error}") from None
    return episodes


def reload_demos(source: str, task: TaskSettings, digest: str, copy: Path | None) -> Episodes:
    """For a run that goes on: its copy or, failing that, the original if that has not changed."""
    problems = []
    for place in [str(copy), source] if copy else [source]:
        try:
            if (episodes := _read(place, task)).digest() == digest:
                return episodes
            problems.append(f"{place}: it has changed.")
        except InputError as error:
            problems.append(f"{place}: {error}")
    raise InputError(" ".join(["The run's demonstrations are needed to go on.", *problems]))


def _read(source: str, task: TaskSettings) -> Episodes:
    path = Path(source)
    if path.is_file() or (path.suffix.lower() == ".npz" and not path.is_dir()):
        return read_episodes(path)
    return read_minari(source, task)
