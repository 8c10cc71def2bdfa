"""The entries of Gymnasium's `info` that `task.info_keys` asks for."""

from __future__ import annotations

import logging
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from pql_hydra.core.env import reported_name
from pql_hydra.envs.gym_spaces import is_boolean, number
from pql_hydra.errors import suggest

log = logging.getLogger(__name__)


class InfoKeys:
    """Reads them from a vector environment's `info`, and learns which are flags."""

    def __init__(self, keys: Sequence[str], num_envs: int) -> None:
        self.keys, self.num_envs = keys, num_envs
        self.seen: set[str] = set()  # every key of `info`, asked for or not
        self.boolean: set[str] = set()
        self._only_0_or_1, self._always_1 = set(keys), set(keys)

    def read(self, info: Mapping[str, Any], valid: np.ndarray) -> dict[str, np.ndarray]:
        """For `Step.info`: each key's values, and which environments reported it."""
        if not self.keys:
            return {}
        sources = info, info.get("final_info", {})
        self.seen.update(key for source in sources for key in source)
        logged = {}
        for key in self.keys:
            values, reported = self._column(sources, key)
            logged[key], logged[reported_name(key)] = values, reported
            if ((values != 0) & (values != 1))[valid].any():
                self._only_0_or_1.discard(key)
            if (values != 1)[valid].any():
                self._always_1.discard(key)
        return logged

    def flag_terms(self) -> set[str]:
        """A float that is only ever 0 or 1 is a flag too, unless it is constant at 1 or a reward
        term: a bonus for staying alive is either."""
        floats = {key for key in self._only_0_or_1 - self._always_1 if "reward" not in key}
        return (floats | self.boolean) & self._only_0_or_1 & self.seen

    def missing(self) -> list[str]:
        return [key for key in self.keys if key not in self.seen]

    def warn_of_missing(self, also_seen: Iterable[str]) -> None:
        seen = {str(key) for key in (*self.seen, *also_seen)}
        seen -= {"final_obs", "final_info", *(f"_{key}" for key in seen)}  # Gymnasium's own
        for key in self.missing():
            hint = suggest(key, seen)
            log.warning(
                "task.info_keys: `info` has had no %s so far, so it is absent from the logs. "
                "The keys seen: %s.%s",
                key,
                ", ".join(sorted(seen)) or "none",
                f" {hint}" if hint.endswith("?") else "",
            )

    def _column(self, sources: Sequence[Any], key: str) -> tuple[np.ndarray, np.ndarray]:
        values, reported = np.zeros(self.num_envs), np.zeros(self.num_envs)
        for source in sources:
            if key in source:
                for index in np.flatnonzero(source.get(f"_{key}", np.ones(self.num_envs))):
                    given = source[key][index] if np.ndim(source[key]) else source[key]
                    values[index] = number(f"task.info_keys: {key}", given)
                    reported[index] = 1
                    if is_boolean(given):
                        self.boolean.add(key)
        return values, reported
