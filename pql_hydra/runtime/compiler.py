"""torch.compile, falling back to eager code where there is no compiler."""

from __future__ import annotations

import functools
import importlib
import logging
import os
import shutil
import sys
from typing import Any, Callable

import torch

from pql_hydra.core.imports import installed

log = logging.getLogger(__name__)


@functools.lru_cache(maxsize=None)
def can_compile(device_type: str) -> bool:
    """Whether the tools that torch.compile needs exist. Warns once if they do not."""
    cxx = os.environ.get("CXX", {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++"))
    if shutil.which(cxx) is None:
        missing = f"No C++ compiler was found ({cxx})"
    elif device_type == "cuda" and not installed("triton"):
        missing = "Triton is not installed"
    else:
        return True
    log.warning("%s, so updates run eagerly, which is slower. compile=false hides this.", missing)
    return False


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`function` as one compiled graph with fixed shapes."""

    def call(*args: Any) -> Any:
        return function(*args)

    # Dynamo allows a code object only a few compilations, and a notebook trains many agents.
    call.__code__ = call.__code__.replace()
    first, later = (
        torch.compile(call, fullgraph=whole, dynamic=False, options=options or None)
        for whole in (True, False)
    )
    current = first

    def run(*args: Any) -> Any:
        """Both share one graph. `fullgraph` counts frames in a global that threads reset under
        each other, which raises at random, so only the first call, made in turn, has it."""
        nonlocal current
        result = current(*args)
        current = later
        return result

    return run


def can_compile_gradients() -> bool:
    """Older versions of torch cannot trace `autograd.grad`."""
    return hasattr(importlib.import_module("torch._dynamo.config"), "trace_autograd_ops")


def compiled_with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """A whole update as one C++ call. It holds no GIL, so roles on threads really overlap."""
    graph = compiled(function, cpp_wrapper=True)

    def call(*args: Any) -> Any:
        with torch._dynamo.config.patch(trace_autograd_ops=True):
            return graph(*args)

    return call


def compile_errors() -> tuple[type[Exception], ...]:
    errors = importlib.import_module("torch._dynamo.exc")  # slow to import, so only when needed
    base = errors.TorchDynamoException
    return base, getattr(errors, "FailOnRecompileLimitHit", base)
