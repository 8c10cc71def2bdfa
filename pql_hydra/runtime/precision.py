"""TF32 matrix products, for the networks only. A task's own code must give the same results in
training as in evaluation, so it keeps the program's setting."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

import torch

from pql_hydra.runtime import streams

Function = Callable[..., Any]


def network_precision(
    mixed_precision: bool, device: torch.device
) -> Callable[[Function], Function]:
    """What wraps each function of an engine that runs the networks."""
    if mixed_precision and streams.cuda_of(device):
        return tf32_products()
    return lambda function: function


@contextlib.contextmanager
def tf32_products() -> Iterator[None]:
    """torch has two switches. Reading the older, `allow_tf32`, raises while the newer disagrees
    with it, and writing the older sets both."""
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    already_on = matmul.allow_tf32 if precision is None else precision == "tf32"
    if already_on:
        yield
        return
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = False
        if precision is not None:
            matmul.fp32_precision = precision
