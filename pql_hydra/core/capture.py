"""Capturing a job as CUDA graphs, around any graphs that a simulator launches for itself."""

from __future__ import annotations

import contextlib
import contextvars
import gc
from typing import Any, Callable, Sequence

Job = Callable[[], None]
_capturing: contextvars.ContextVar[Callable[[Job], None] | None] = contextvars.ContextVar(
    "capturing", default=None
)


def outside_capture(job: Job) -> None:
    """Run `job`. During a capture, have every replay run it at this point instead."""
    set_aside = _capturing.get()
    return job() if set_aside is None else set_aside(job)


def capture(job: Job, generators: Sequence[Any], stream: Any, device: Any, cuda: Any) -> Job:
    """Records `job` without running it, and returns what replays it on the current stream.

    `generators` are all that it draws from. `cuda` is `torch.cuda`, or a stand-in for it.
    """
    parts: list[Job] = []
    open_graph = contextlib.ExitStack()

    def begin() -> None:
        graph = cuda.CUDAGraph()
        for generator in generators:
            graph.register_generator_state(generator)
        open_graph.enter_context(cuda.graph(graph, pool=pool, stream=stream))
        parts.append(graph.replay)

    def set_aside(other: Job) -> None:
        open_graph.close()
        parts.append(other)
        begin()

    def replay() -> None:
        for part in parts:
            part()

    with contextlib.ExitStack() as stack:
        # Freeing an old graph or event would abort the capture.
        gc.collect()
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        stack.callback(_capturing.reset, _capturing.set(set_aside))
        stack.enter_context(cuda.device(device))  # where the generators' states are allocated
        pool = cuda.graph_pool_handle()
        with open_graph:
            begin()
            job()
    return replay
