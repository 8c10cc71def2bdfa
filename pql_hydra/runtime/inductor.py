"""How a traced graph becomes machine code.

Most of that is the C++ compiler's work. It runs in the background, so that Python goes on to trace
the next graph, and a graph waits for its library only when it first runs.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import logging
import os
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, NoReturn
from unittest import mock

import platformdirs
import torch

from pql_hydra.runtime.compile_cache import CompileCache
from pql_hydra.runtime.hardware import core_count

log = logging.getLogger(__name__)
CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
AUTOCAST = [f"torch.amp.autocast_mode._{name}_autocast" for name in ("enter", "exit")]
_builds: list[Future[Any]] = []  # that nobody has waited for yet


class BuildFailed(Exception):
    """Raised by a graph in place of its first run, so before any of its effects."""


def can_compile_gradients() -> bool:
    """Older versions of torch cannot trace `autograd.grad`."""
    return hasattr(importlib.import_module("torch._dynamo.config"), "trace_autograd_ops")


def options_for(device_type: str) -> dict[str, Any]:
    """On a CPU the graph becomes one C++ call that holds no GIL, so that roles on threads really
    overlap. On CUDA, capture removes the Python."""
    options: dict[str, Any] = {}
    if device_type == "cpu":
        # It takes seconds, and finds nothing in an MLP. On CUDA it also pads the matrices.
        options["pattern_matcher"] = False
        if can_compile_gradients():
            options.update(cpp_wrapper=True, cpp_wrapper_build_separate=True)
            # Their arguments are in the graph, which is the cache's key.
            options["unsafe_marked_cacheable_functions"] = dict.fromkeys(AUTOCAST, "")
            if torch.backends.cpu.get_cpu_capability() == "AVX512":
                # Or it builds a test program for each instruction set, to find what torch has said.
                options["cpp.vec_isa_ok"] = True
    return options


def inductor(graph: Any, inputs: Any, device_type: str) -> Callable[..., Any]:
    options = options_for(device_type)
    _cache()
    with contextlib.ExitStack() as stack:
        if "cpp_wrapper" in options:
            stack.enter_context(_in_background())
            stack.enter_context(_caching_autograd_functions())
        return importlib.import_module("torch._inductor").compile(graph, inputs, options)


def wait_for_builds() -> None:
    """One that has failed raises when its graph runs."""
    while _builds:
        _builds.pop().exception()


@functools.lru_cache(maxsize=None)
def _cache() -> CompileCache | None:
    """None leaves the place to the user, or to torch."""
    root = platformdirs.user_cache_path("pql_hydra") / "compiled"
    given = Path(os.environ.get(CACHE_VARIABLE) or root / "none")
    # Importing Dynamo sets the variable to torch's own default, and a parent may have set ours.
    is_default = given.parent == Path(tempfile.gettempdir()) and given.match("torchinductor_*")
    if not is_default and given.parent != root:
        return None
    try:
        cache = CompileCache(root)
    except (OSError, NotImplementedError) as error:  # a home that cannot be written to, or locked
        log.warning("Compiled code is kept in the temporary folder, as %s failed: %s", root, error)
        return None
    os.environ[CACHE_VARIABLE] = str(cache.folder)
    return cache


def _caching_autograd_functions() -> ContextManager[None]:
    """torch would derive an update's gradients anew in every run, as our activations have their
    own backward pass. Dynamo has put that pass into the graph, which is the cache's key."""
    config = importlib.import_module("torch._functorch.config")
    return config.patch(autograd_cache_allow_custom_autograd_functions=True)


class _NotBuilt(Exception):
    pass


def _refuse(build: functools.partial[None]) -> NoReturn:
    """Is called under the library's lock. So any part of it that exists was left by a build that
    was stopped, and may be half written."""
    _, steps = build.args
    for step in steps:
        Path(step.get_target_file_path()).unlink(missing_ok=True)
    raise _NotBuilt


@contextlib.contextmanager
def _in_background() -> Iterator[None]:
    codecache = importlib.import_module("torch._inductor.codecache")
    libraries, precompile = codecache.CppWrapperCodeCache, codecache._precompile_header
    tracing = threading.current_thread()

    def precompile_for_builds(*args: Any, **kwargs: Any) -> str | None:
        """Headers are kept in the temporary folder, and a finished library needs none."""
        return None if threading.current_thread() is tracing else precompile(*args, **kwargs)

    def load(*args: Any, **kwargs: Any) -> Callable[..., Any]:
        looking = mock.patch.object(codecache, "_precompile_header", precompile_for_builds)
        with contextlib.suppress(_NotBuilt), looking:
            try:
                return libraries.load_pybinding_async(*args, **kwargs, submit_fn=_refuse)()
            except ImportError as error:  # the linker was stopped
                Path(error.path or "").unlink(missing_ok=True)

        def build() -> Callable[..., Any]:
            try:
                with _slots():
                    return libraries.load_pybinding_async(*args, **kwargs)()
            except Exception as error:
                raise BuildFailed(f"{type(error).__name__}: {error}") from error

        library = _started(build)
        _builds.append(library)
        return lambda inputs: library.result()(inputs)

    with mock.patch.object(libraries, "load_pybinding", load):
        yield


@functools.lru_cache(maxsize=None)
def _slots() -> threading.Semaphore:
    return threading.Semaphore(core_count())


def _started(job: Callable[[], Any]) -> Future[Any]:
    """On a thread with this one's Inductor settings. An interrupted run would have to wait for a
    pool's threads."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future
