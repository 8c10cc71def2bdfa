"""Capturing a job as CUDA graphs, around any graphs that a simulator launches for itself."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import logging
import warnings
from typing import Any, Callable, Hashable, Sequence

import torch

log = logging.getLogger(__name__)
Job = Callable[[], None]
#: Why each of this run's captures failed. A job is known by its stream.
failures: dict[Hashable, str] = {}
# Never freed: torch's allocator may still point at them, and freeing a graph also frees its
# stream's cuBLAS workspace.
_abandoned_graphs: list[Any] = []
_current: contextvars.ContextVar[_Recording | None] = contextvars.ContextVar(
    "recording", default=None
)


def capture(job: Job, generators: Sequence[Any], stream: Any, device: Any, cuda: Any) -> Job:
    """Records `job` without running it, and returns what replays it on the current stream. If
    that fails, all is left as it was, and `job` itself is returned.

    `generators` are all that it draws from. `cuda` is `torch.cuda`, or a stand-in for it.
    """
    if stream in failures:
        return job
    with contextlib.ExitStack() as stack:
        # Freeing an old graph or event would abort the capture.
        gc.collect()
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        stack.enter_context(cuda.device(device))  # where the generators' states are allocated
        stack.enter_context(cuda.stream(stream))  # a capture that fails does not switch back
        recording = _Recording(generators, stream, cuda)
        try:
            recording.record(job)
        except Exception as error:  # if the fault is the job's own, running it raises it again
            _release_generators(generators, stream, cuda)
            report_failure(stream, error)
            return job
    return recording.replay


def is_capturing() -> bool:
    return _current.get() is not None


def outside_capture(job: Job) -> None:
    """Run `job`. During a capture, have every replay run it at this point instead."""
    recording = _current.get()
    return job() if recording is None else recording.set_aside(job)


def restore_if_capture_fails(*owners: object) -> None:
    """Call before changing attributes. A capture runs Python and no kernel, so one that fails
    would leave them half changed, or bound to tensors that were never written."""
    recording = _current.get()
    if recording is not None:
        for owner in owners:
            recording.attributes.setdefault(id(owner), (owner, dict(vars(owner))))


def report_failure(what: Hashable, error: Exception) -> None:
    """Only a run's first failure gets a message."""
    reason = f"{type(error).__name__}: {error}".strip().splitlines()[0]
    if not failures:
        log.warning(
            "Capturing a CUDA graph failed, so that work runs on plain streams: the same results, "
            "more slowly. cuda_graphs=false captures nothing. %s",
            reason,
        )
    failures[what] = reason


class _Recording:
    def __init__(self, generators: Sequence[Any], stream: Any, cuda: Any) -> None:
        self.generators, self.stream, self.cuda = generators, stream, cuda
        self.attributes: dict[int, tuple[object, dict[str, Any]]] = {}  # as they were before
        self._pool = cuda.graph_pool_handle()
        self._graphs: list[Any] = []
        self._parts: list[Job] = []
        self._open_graph = contextlib.ExitStack()

    def record(self, job: Job) -> None:
        token = _current.set(self)
        try:
            self._begin()
            job()
            self._open_graph.close()
        except BaseException:
            self._abandon()
            raise
        finally:
            _current.reset(token)
            self.attributes.clear()

    def set_aside(self, job: Job) -> None:
        self._open_graph.close()
        self._parts.append(job)
        self._begin()

    def replay(self) -> None:
        for part in self._parts:
            part()

    def _begin(self) -> None:
        graph = self.cuda.CUDAGraph()
        self._graphs.append(graph)
        for generator in self.generators:
            graph.register_generator_state(generator)
        self._open_graph.enter_context(self.cuda.graph(graph, pool=self._pool, stream=self.stream))
        self._parts.append(graph.replay)

    def _abandon(self) -> None:
        _abandoned_graphs.extend(self._graphs)
        with contextlib.suppress(RuntimeError):  # which only says that there was an earlier error
            self._open_graph.close()
        for owner, attributes in self.attributes.values():
            vars(owner).clear()
            vars(owner).update(attributes)
        # The allocator of an older torch still counts the capture as under way, and would refuse
        # to empty its cache. The call that ends it has had two names.
        for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):
            with contextlib.suppress(AttributeError, RuntimeError):
                getattr(torch._C, name)(self.cuda.current_device(), self._pool)


def _release_generators(generators: Sequence[Any], stream: Any, cuda: Any) -> None:
    """In an older torch, such as 2.4, a failed capture leaves its generators and the device's own
    marked as capturing. Then every draw raises, and so does every other graph's replay. Only a
    capture that succeeds clears the mark."""
    empty = _Recording(generators, stream, cuda)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the graph is empty
            empty.record(lambda: None)
        _abandoned_graphs.append(empty)
    except RuntimeError:  # nothing can be captured here. A copy of a state has no mark
        for generator in (*generators, cuda.default_generators[cuda.current_device()]):
            generator.graphsafe_set_state(generator.clone_state())
