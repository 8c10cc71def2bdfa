"""Copies of one role's tensors that another role reads."""

from __future__ import annotations

from typing import Any, Callable, Mapping

import torch
from torch import Tensor, nn


class Snapshot:
    """Copies the entries of `source` whose names pass `select` to `target`, in place."""

    def __init__(
        self, source: nn.Module, target: nn.Module, select: Callable[[str], bool] = lambda _: True
    ) -> None:
        sources, targets = source.state_dict(), target.state_dict()
        # One fused copy for each dtype.
        self._groups: dict[torch.dtype, tuple[list[Tensor], list[Tensor]]] = {}
        for name in filter(select, sources):
            into, out_of = self._groups.setdefault(sources[name].dtype, ([], []))
            into.append(targets[name])
            out_of.append(sources[name])

    def refresh(self) -> None:
        for into, out_of in self._groups.values():
            torch._foreach_copy_(into, out_of)

    def is_current(self) -> bool:
        pairs = (pair for group in self._groups.values() for pair in zip(*group))
        return all(torch.equal(target, source.to(target.device)) for target, source in pairs)


def under(*prefixes: str) -> Callable[[str], bool]:
    """Selects the state-dict names at or below any of `prefixes`."""
    dotted = tuple(f"{prefix}." for prefix in prefixes)
    return lambda name: f"{name}.".startswith(dotted)


def copy_into(targets: Mapping[str, Tensor], sources: Mapping[str, Any]) -> None:
    for name, target in targets.items():
        target.copy_(sources[name])
