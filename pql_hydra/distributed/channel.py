"""Each role's own line to the same role in the other processes."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, Callable, Sequence

import torch
from torch import Tensor
from torch import distributed as dist

from pql_hydra.distributed.team import Team
from pql_hydra.runtime.capture import outside_capture

_channels: weakref.WeakValueDictionary[int, Channel] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Channel:
    """A process group that only one role uses, so that roles which work at once can never take
    each other's collectives for their own. `weight` is this process's share of a mean.

    A collective is never captured: it runs between two CUDA graphs, on tensors that stay put.
    """

    def __init__(self, team: Team, device: torch.device, weight: float) -> None:
        self._team, self._group, self.weight = team, team.new_group(device), weight
        self._buffers: dict[tuple[Any, ...], Tensor] = {}
        self.traffic = team.new_traffic()
        self.number = next(_numbers)
        _channels[self.number] = self

    def mean(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Of each tensor, in one collective. This can be compiled."""
        flat = torch.cat([tensor.flatten() for tensor in tensors]) * self.weight
        is_traced = torch.compiler.is_compiling()
        total = torch.ops.pql_hydra.sum(flat, self.number) if is_traced else self.sum(flat)
        parts = total.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors)]

    def sum(self, own: Tensor) -> Tensor:
        total = self._buffer("sum", own.shape, own).copy_(own)
        self._run(lambda: dist.all_reduce(total, group=self._group), own.nbytes)
        return total.clone()

    def gather(self, own: Tensor) -> Tensor:
        """[processes, ...]."""
        given = self._buffer("given", own.shape, own).copy_(own)
        rows = self._buffer("rows", (self._team.place.size, *own.shape), own)
        self._run(lambda: dist.all_gather(list(rows), given, self._group), own.nbytes)
        return rows.clone()

    def _buffer(self, use: str, shape: Sequence[int], like: Tensor) -> Tensor:
        key = use, *shape, like.dtype
        if key not in self._buffers:
            self._buffers[key] = like.new_empty(shape)
        return self._buffers[key]

    def _run(self, collective: Callable[[], Any], size: int) -> None:
        def job() -> None:
            with self._team.communicating():
                collective()
            self.traffic.update(collectives=1, bytes=size)

        outside_capture(job)


# An operator, so that a compiled update stays one graph. `custom_op` would import the compiler.
_library = torch.library.Library("pql_hydra", "DEF")
_library.define("sum(Tensor own, int channel) -> Tensor")
_library.impl("sum", lambda own, channel: _channels[channel].sum(own), "CompositeExplicitAutograd")
_library.impl("sum", lambda own, channel: torch.empty_like(own), "Meta")
