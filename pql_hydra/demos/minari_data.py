"""A Minari data set, read through Minari. Nothing is downloaded."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError
from pql_hydra.imports import require
from pql_hydra.storage.episodes import MAX_BYTES, STEP_ARRAYS, Episodes


def read_minari(source: str, task: TaskSettings) -> Episodes:
    """`source` is its folder or its id. Observations become rows as the task's own do."""
    from pql_hydra.envs.gym_spaces import Spaces

    minari = require("minari", "minari")
    folder = next((x for x in (Path(source, "data"), Path(source)) if x.is_dir()), None)
    try:
        data = minari.MinariDataset(folder) if folder else minari.load_dataset(source)
        spaces = Spaces(task, data.observation_space, data.action_space)
        if 8 * data.total_steps * spaces.spec.critic_dim > MAX_BYTES:
            raise InputError(f"its observations pass the {MAX_BYTES // 2**30} GiB allowed.")
        episodes = [_arrays(episode, spaces) for episode in data.iterate_episodes()]
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"there is no such file or data set. Run `minari download {source}`."
        ) from None
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"Minari cannot read it ({type(error).__name__}: {error}).") from None
    if not episodes:
        raise InputError("it has no episode.")
    return Episodes.of({name: np.concatenate([x[name] for x in episodes]) for name in STEP_ARRAYS})


def _arrays(episode: Any, spaces: Any) -> dict[str, np.ndarray]:
    """Minari keeps one more observation than steps, and says by itself where an episode ends."""
    from gymnasium.vector.utils import batch_space, iterate

    observations = episode.observations
    if isinstance(observations, np.ndarray) and observations[0].size == spaces.spec.critic_dim:
        rows = observations.reshape(len(observations), -1)
    else:
        each = iterate(batch_space(spaces.space, len(episode.rewards) + 1), observations)
        rows = np.stack([spaces.row(obs) for obs in each])
    truncated = np.array(episode.truncations, bool)
    truncated[-1] = not episode.terminations[-1]
    return {
        "obs": rows[:-1],
        "action": episode.actions,
        "reward": episode.rewards,
        "next_obs": rows[1:],
        "terminated": episode.terminations,
        "truncated": truncated,
    }
