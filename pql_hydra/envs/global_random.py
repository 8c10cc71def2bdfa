"""The process-wide generators of `random`, NumPy, torch and each GPU, which environments often
draw from, and reseed."""

from __future__ import annotations

import contextlib
import random
from typing import Any, Iterator

import numpy as np
import torch


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # CUDA's exist once it is in use. `torch.manual_seed` would also queue a seed for later.
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)


class GlobalRandom:
    """One simulator's own state of them. So training's draws do not depend on when evaluation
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
        python, (name, words, *rest), tensor, cuda = self._state
        numpy = name, words.tolist(), *rest
        return {"python": python, "numpy": numpy, "torch": tensor, "cuda": cuda}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        name, words, *rest = state["numpy"]
        numpy = name, np.array(words, np.uint32), *rest
        cuda = [tensor.clone() for tensor in state.get("cuda", self._state[3])]
        self._state = state["python"], numpy, state["torch"].clone(), cuda


def _current() -> tuple[Any, Any, Any, Any]:
    cuda = [generator.get_state() for generator in torch.cuda.default_generators]
    return random.getstate(), np.random.get_state(), torch.get_rng_state(), cuda


def _restore(state: tuple[Any, Any, Any, Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])
    for generator, saved in zip(torch.cuda.default_generators, state[3]):
        generator.set_state(saved)
