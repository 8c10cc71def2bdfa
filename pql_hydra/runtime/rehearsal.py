"""Running an update only for what it compiles and loads."""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch
from torch import nn


@contextlib.contextmanager
def undone(root: nn.Module, generator: torch.Generator, device: torch.device) -> Iterator[None]:
    """However the block ends, `root`'s tensors and attributes, `generator` and torch's global
    generators are afterwards as they were."""
    attributes = {module: dict(vars(module)) for module in root.modules()}
    buffers = {module: dict(module.named_buffers(recurse=False)) for module in root.modules()}
    unregistered = [x for held in attributes.values() for x in held.values() if torch.is_tensor(x)]
    tensors = [*root.parameters(), *root.buffers(), *unregistered]
    values, draws = [tensor.detach().clone() for tensor in tensors], generator.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        generator.set_state(draws)
        for tensor, value in zip(tensors, values):
            tensor.detach().copy_(value)
        for module, held in attributes.items():
            vars(module).clear()
            vars(module).update(held)
            for name, buffer in buffers[module].items():
                if getattr(module, name) is not buffer:
                    setattr(module, name, buffer)
