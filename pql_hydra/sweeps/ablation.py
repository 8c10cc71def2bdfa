"""In a sweep over algorithms, a key that only some of them have applies to those."""

from __future__ import annotations

import contextlib
import functools
from typing import Iterable, Sequence

from omegaconf import OmegaConf

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer
from pql_hydra.errors import InputError

BY_ALGORITHM = ("algo.", "topology.")


class Ablation:
    """`planned` are the sweep's jobs. A key that none of them has is left for each to refuse."""

    def __init__(self, composer: Composer, planned: Iterable[Sequence[str]]) -> None:
        self.composer = composer
        self._examples = {_algorithm_of(job): job for job in planned}
        self._has = functools.lru_cache(maxsize=None)(self._look_up)

    def fitted(self, job: Sequence[str]) -> list[str]:
        """`job`, less the keys that are for other algorithms."""
        own = _algorithm_of(job)
        if len(self._examples) < 2 or own not in self._examples:
            return list(job)
        return [x for x in job if not self._is_for_others(key_of(x), own)]

    def distinct(self, jobs: Iterable[Sequence[str]]) -> list[list[str]]:
        """The fitted jobs. Those that differed only in keys that they lack become one."""
        found: list[list[str]] = []
        for job in jobs:
            fitted = self.fitted(job)
            if len(fitted) == len(job) or fitted not in found:
                found.append(fitted)
        return found

    def _is_for_others(self, key: str, own: tuple[str, ...]) -> bool:
        if not key.startswith(BY_ALGORITHM) or self._has(own, key):
            return False
        return any(self._has(other, key) for other in self._examples)

    def _look_up(self, algorithm: tuple[str, ...], key: str) -> bool:
        job = self._examples[algorithm]
        bare = [x for x in job if x in algorithm or not key_of(x).startswith(BY_ALGORITHM)]
        group, name = key.split(".")[:2]
        with contextlib.suppress(InputError):  # which the job itself will report
            cfg = self.composer.compose(bare)
            if group == "algo" and (target := OmegaConf.select(cfg, "algo.target")):
                return name in spec_of({"target": target}).algorithm_class.Settings.model_fields
            return name in cfg[group]
        return True


def _algorithm_of(job: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(x for x in job if key_of(x) in ("algo", "algo.target")))
