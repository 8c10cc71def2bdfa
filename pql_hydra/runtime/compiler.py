"""torch.compile, falling back to eager code where there is no compiler."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import operator
import os
import shutil
import sys
from typing import Any, Callable, Mapping

import torch

from pql_hydra.imports import installed
from pql_hydra.runtime.capture import is_capturing
from pql_hydra.runtime.inductor import BuildFailed, can_compile_gradients, inductor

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


class _NotRun(Exception):
    """Leaves a compiled function just before its graph, and so before any of its effects."""


class Compiled:
    """`function` as one compiled graph with fixed shapes. `gradients` lets it use autograd."""

    def __init__(
        self, function: Callable[..., Any], device_type: str, gradients: bool = False
    ) -> None:
        def call(*args: Any) -> Any:
            return function(*args)

        def backend(graph: Any, inputs: Any) -> Callable[..., Any]:
            return functools.partial(self._run, inductor(graph, inputs, device_type))

        # Dynamo allows a code object only a few compilations, and a notebook trains many agents.
        call.__code__ = call.__code__.replace()
        # Both share one graph. `fullgraph` counts frames in a global that threads reset under
        # each other, which raises at random, so only the first call, made in turn, has it.
        self._first, self._later = (
            torch.compile(call, backend=backend, fullgraph=fullgraph, dynamic=False)
            for fullgraph in (True, False)
        )
        if not can_compile_gradients():  # an older torch counts no frames, and may share no graph
            self._later = self._first
        self._patches = {"trace_autograd_ops": True} if gradients else {}
        self._traced = False
        self._calls: list[tuple[Any, ...]] = []  # each graph that the last call ran, and its inputs
        self._outputs: Any = ()
        self._steady = self._only_compiling = False

    def __call__(self, *args: Any) -> Any:
        before, self._calls = self._calls, []
        if self._traced:
            result = self._later(*args)
        else:
            with torch._dynamo.config.patch(self._patches):
                result = self._first(*args)
            self._traced = True
        self._steady = (
            len(before) == len(self._calls) == len(self._outputs) == 1
            and self._outputs[0] is result
            and all(map(operator.is_, before[0], self._calls[0]))
        )
        self._outputs = ()
        return result

    def prepare(self, *args: Any) -> None:
        """Compile for such arguments, and run nothing."""
        self._only_compiling = True
        try:
            with contextlib.suppress(_NotRun):
                self(*args)
        finally:
            self._only_compiling = False

    def again(self, *args: Any) -> Any:
        """The last call over again, when only its tensors' values have changed since. If that
        call was the same as the one before, this skips Dynamo's search for each tensor."""
        if not self._steady:
            return self(*args)
        graph, *inputs = self._calls[0]
        return graph(*inputs)[0]

    def _run(self, graph: Callable[..., Any], *inputs: Any) -> Any:
        if self._only_compiling:
            raise _NotRun
        self._calls.append((graph, *inputs))
        self._outputs = graph(*inputs)
        return self._outputs


class Fastest:
    """Calls the first of `ways` that compiles: one that does not has changed nothing yet, so the
    next takes over. Each is named by what it means to be left with it."""

    def __init__(self, ways: Mapping[str, Callable[..., Any]]) -> None:
        self.ways = list(ways.items())

    def again(self, *args: Any) -> Any:
        """As `Compiled.again`."""
        way = self.ways[0][1]
        return getattr(way, "again", self)(*args)

    def __call__(self, *args: Any) -> Any:
        while len(self.ways) > 1:
            try:
                return self.ways[0][1](*args)
            except compile_errors() as error:
                if is_capturing():  # the capture gives way, and compiling is tried outside it
                    raise
                self.fall_back(error)
        return self.ways[0][1](*args)

    def prepare(self, *args: Any) -> None:
        """As `Compiled.prepare`, if the first way is one."""
        way = self.ways[0][1]
        if isinstance(way, Compiled):
            try:
                way.prepare(*args)
            except compile_errors() as error:
                self.fall_back(error)

    def fall_back(self, error: Exception) -> None:
        del self.ways[0]
        reason = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
        log.warning("Compiling failed, so %s, which is slower: %s", self.ways[0][0], reason)


class Deferred:
    """Runs `function` eagerly until `use_compiled`. Meanwhile it keeps the latest arguments, so
    that `prepare` can compile code which cannot be called at will, such as a part of a step."""

    def __init__(self, function: Callable[..., Any], device_type: str) -> None:
        self.function, self.device_type = function, device_type
        self.example: tuple[Any, ...] | None = None
        self._in_use: Fastest | None = None

    def __call__(self, *args: Any) -> Any:
        if self._in_use is not None:
            return self._in_use(*args)
        self.example = args
        return self.function(*args)

    def prepare(self) -> None:
        """With no example, it compiles at its first call instead."""
        if self.example is not None:
            self._fastest.prepare(*self.example)

    def use_compiled(self) -> None:
        self._in_use, self.example = self._fastest, None

    @functools.cached_property
    def _fastest(self) -> Fastest:
        name, compiled = self.function.__qualname__, Compiled(self.function, self.device_type)
        return Fastest({f"{name} is compiled": compiled, f"{name} runs eagerly": self.function})


def compiled_or_eager(function: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    """Compiles at its first call."""
    deferred = Deferred(function, device_type)
    deferred.use_compiled()
    return deferred


def compile_errors() -> tuple[type[Exception], ...]:
    errors = importlib.import_module("torch._dynamo.exc")  # slow to import, so only when needed
    base = errors.TorchDynamoException
    return base, getattr(errors, "FailOnRecompileLimitHit", base), BuildFailed
