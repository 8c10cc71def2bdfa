"""Copies of one role's tensors that another role reads."""

from __future__ import annotations

from typing import Iterable, Mapping

import torch
from torch import Tensor, nn


class Snapshot:
    """Copies the state of `source`, or its entries in `names`, to `target`, in place."""

    def __init__(
        self, source: nn.Module, target: nn.Module, names: Iterable[str] | None = None
    ) -> None:
        sources, targets = source.state_dict(), target.state_dict()
        # One fused copy for each dtype.
        self._groups: dict[torch.dtype, tuple[list[Tensor], list[Tensor]]] = {}
        for name in sources if names is None else names:
            into, out_of = self._groups.setdefault(sources[name].dtype, ([], []))
            into.append(targets[name])
            out_of.append(sources[name])

    def refresh(self) -> None:
        for into, out_of in self._groups.values():
            torch._foreach_copy_(into, out_of)

    def is_current(self) -> bool:
        pairs = (pair for group in self._groups.values() for pair in zip(*group))
        return all(torch.equal(target, source.to(target.device)) for target, source in pairs)


def copy_into(targets: Mapping[str, Tensor], sources: Mapping[str, Tensor]) -> None:
    for name, source in sources.items():
        targets[name].copy_(source)
