"""The process-wide generators of `random`, NumPy and torch, which environments often draw from."""

from __future__ import annotations

import contextlib
import random
from typing import Any, Iterator

import numpy as np
import torch


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


class GlobalRandom:
    """One set of worlds' own state of them. So training's draws do not depend on when evaluation
    runs, and the calling program's are left alone."""

    def __init__(self) -> None:
        self._state = _current()

    @contextlib.contextmanager
    def in_use(self, seed: int | None = None) -> Iterator[None]:
        outer = _current()
        if seed is None:
            _restore(self._state)
        else:
            seed_globals(seed % 2**32)
        try:
            yield
        finally:
            self._state = _current()
            _restore(outer)

    def state_dict(self) -> dict[str, Any]:
        python, (name, words, *rest), tensor = self._state
        return {"python": python, "numpy": (name, words.tolist(), *rest), "torch": tensor}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        name, words, *rest = state["numpy"]
        numpy = name, np.array(words, np.uint32), *rest
        self._state = state["python"], numpy, state["torch"].clone()


def _current() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _restore(state: tuple[Any, Any, Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])
