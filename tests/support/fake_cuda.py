"""A stand-in for torch.cuda that finds races and replays graphs, on a CPU.

It models the order that streams and events impose, and that a graph replays fixed operations on
fixed memory. Each GPU has one cuSOLVER handle. A capture that fails leaves behind what it does in
torch 2.4, which is the most (see `Capture`). It models no kernel, allocator or driver.
"""

import contextlib
import gc
from collections import Counter
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.runtime import capture, streams

READ_VALUE = torch.ops.aten._local_scalar_dense.default
STILL_MARKED = "Offset increment outside graph capture encountered unexpectedly."


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def accesses(func, args, kwargs):
    """(tensor, written) for each argument of an operation that touches memory."""
    schema = func._schema.arguments
    for argument, value in [
        *zip(schema, args),
        *((a, kwargs.get(a.name)) for a in schema[len(args) :]),
    ]:
        alias = argument.alias_info
        if alias is None or alias.is_write:  # otherwise the operation only makes a view
            yield from ((tensor, alias is not None) for tensor in tensors_in(value))


def allocates(func):
    return all(output.alias_info is None for output in func._schema.returns)


def address(tensor):
    return tensor.untyped_storage().data_ptr()


def merge(clock, other):
    for stream, time in other.items():
        clock[stream] = max(time, clock.get(stream, 0))


class Stream:
    def __init__(self, cuda, device):
        self.cuda, self.device, self.clock = cuda, device, {}

    def wait_event(self, event):
        self.cuda.waits += 1
        if self.cuda.waits != self.cuda.skipped_wait:
            merge(self.clock, event.clock)


class Event:
    def __init__(self, cuda):
        self.cuda = cuda

    def record(self, stream):
        self.clock = dict(stream.clock)

    def synchronize(self):
        merge(self.cuda.host, self.clock)

    def elapsed_time(self, other):
        return 1.0


class Graph:
    def __init__(self, cuda):
        self.cuda, self.operations, self.generators = cuda, [], []

    def register_generator_state(self, generator):
        assert self.cuda.chosen_device is not None, "its state would be allocated on cuda:0"
        self.generators.append(generator)

    @torch.no_grad()
    def replay(self):
        if self.cuda.marked & {generator._cdata for generator in self.generators}:
            raise RuntimeError(STILL_MARKED)
        self.cuda.replaying = True
        for func, args, kwargs, recorded in self.operations:
            result = func(*args, **kwargs)
            if allocates(func):
                for old, new in zip(tensors_in(recorded), tensors_in(result)):
                    old.detach().copy_(new)
        self.cuda.replaying = False
        self.cuda.launches[self.cuda.current] += 1


class Generator(torch.Generator):
    """With two methods that only CUDA's generators have."""

    def clone_state(self):
        return self.get_state()

    def graphsafe_set_state(self, state):
        self.set_state(state)
        self.cuda.marked.discard(self._cdata)


class Capture:
    """`torch.cuda.graph`. It runs the work to record it, and then undoes it, since a real capture
    runs nothing. After an error from CUDA, the stream stays current, the allocator's pool stays
    open, the generators stay marked as capturing, and what was allocated holds rubbish."""

    def __init__(self, cuda, graph, pool, stream):
        self.cuda, self.graph, self.before, self.invalid = cuda, graph, [], False
        graph.stream, graph.pool = stream, pool
        self.fails_at = cuda.failing.get(cuda.graphs.index(graph))

    def __enter__(self):
        cuda, graph = self.cuda, self.graph
        assert not gc.isenabled(), "a collection may abort a capture"
        if cuda.pools_in_capture:  # as emptying the allocator's cache does
            raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")
        self.previous, cuda.current = cuda.current, graph.stream
        graph.generators += cuda.default_generators
        self.states = [(generator, generator.get_state()) for generator in graph.generators]
        self.registered = {generator._cdata for generator in graph.generators}
        cuda.marked |= self.registered
        cuda.pools_in_capture.append(graph.pool)
        if self.fails_at == "begin":
            raise RuntimeError("CUDA error: operation not supported")
        cuda.capturing = self

    def admit(self, func, drawn):
        assert func is not READ_VALUE, "a host sync"
        assert drawn <= self.registered, "an unregistered generator"
        if len(self.graph.operations) == self.fails_at:
            self.invalid = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    @torch.no_grad()
    def __exit__(self, kind, error, traceback):
        cuda = self.cuda
        cuda.capturing = None
        if isinstance(error, Exception) and self.fails_at is None:
            cuda.unplanned.append(error)
        for tensor, value in reversed(self.before):
            tensor.copy_(value)
        for generator, state in self.states:
            generator.set_state(state)
        if self.invalid or self.fails_at == "end":
            for func, args, _, result in self.graph.operations:
                inputs = {address(tensor) for tensor in tensors_in(args)}
                for tensor in tensors_in(result) if allocates(func) else ():
                    if address(tensor) not in inputs:
                        tensor.detach().fill_(77)
            raise RuntimeError("CUDA error: operation failed due to a previous error in capture")
        cuda.marked -= self.registered
        cuda.pools_in_capture.remove(self.graph.pool)
        cuda.current = self.previous


class FakeCuda(TorchDispatchMode):
    """Vector clocks: an access is ordered after another if its stream's clock has reached it."""

    def __init__(self):
        super().__init__()
        self.streams, self.races, self.graphs = [], [], []
        self.waits, self.skipped_wait = 0, None
        self.host = {}
        self.launches, self.replaying = Counter(), False  # of kernels and graphs, on each stream
        self.current = self.Stream()  # the default stream
        self.capturing = self.chosen_device = None
        # For a graph's number, where its capture fails: "begin", "end", or an operation's number.
        self.failing, self.unplanned = {}, []
        self.marked, self.pools_in_capture = set(), []
        self.default_generators = [self.Generator()]
        self.solver_handles, self.forbids_syncs = {}, False
        self.history = {}  # address: the tensor, kept so that no address is reused, and accesses

    def Stream(self, device=None):
        self.streams.append(Stream(self, device))
        return self.streams[-1]

    def Generator(self):
        generator = Generator()
        generator.cuda = self
        return generator

    def Event(self, enable_timing=False):
        return Event(self)

    def CUDAGraph(self):
        self.graphs.append(Graph(self))
        return self.graphs[-1]

    def graph_pool_handle(self):
        return object()

    def default_stream(self, device):
        return self.streams[0]

    @contextlib.contextmanager
    def device(self, device):
        self.chosen_device = device
        try:
            yield
        finally:
            self.chosen_device = None

    def current_device(self):
        return 0

    def synchronize(self, device=None):
        for stream in self.streams:
            merge(self.host, stream.clock)

    @contextlib.contextmanager
    def stream(self, stream):
        previous, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = previous

    def graph(self, graph, pool, stream):
        return Capture(self, graph, pool, stream)

    def set_sync_debug_mode(self, mode):
        self.forbids_syncs = mode == "error"

    def _sleep(self, cycles):
        pass

    def stand_in(self, monkeypatch):
        """Engines built from now on take the CPU for this GPU, and tasks in pure torch for ones
        that can be captured."""
        build = TaskEnv.__init__

        def build_capturable(env, task, *args, **kwargs):
            build(env, task, *args, **kwargs)
            if env.physics is None and vars(type(task)).get("pure_methods"):
                env.capturable_with = [task.generator]

        monkeypatch.setattr(TaskEnv, "__init__", build_capturable)
        monkeypatch.setattr(streams, "cuda_of", lambda device: self)
        return self

    def __enter__(self):
        self.allocator = mock.patch.object(
            torch._C, "_cuda_endAllocateCurrentStreamToPool", self.end_allocation, create=True
        )
        self.allocator.start()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self.allocator.stop()
        capture.failures.clear()
        # Or the fallback to plain streams would hide it.
        assert not self.unplanned, f"a capture failed: {self.unplanned}"

    def end_allocation(self, device, pool):
        if pool not in self.pools_in_capture:
            raise RuntimeError("endAllocatePool: not currently recording to mempool_id")
        self.pools_in_capture.remove(pool)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, stream = kwargs or {}, self.current
        merge(stream.clock, self.host)
        stream.clock[stream] = stream.clock.get(stream, 0) + 1
        drawn = {g._cdata for g in (*args, *kwargs.values()) if isinstance(g, torch.Generator)}
        if self.capturing:
            self.capturing.admit(func, drawn)
        elif drawn & self.marked:
            raise RuntimeError(STILL_MARKED)
        assert not (self.forbids_syncs and func is READ_VALUE), "a host sync"
        for tensor, written in accesses(func, args, kwargs):
            self.touch(func, tensor, written)
            if written and self.capturing:
                self.capturing.before.append((tensor.detach(), tensor.detach().clone()))
        if func is torch.ops.aten.linalg_qr.default:
            self.touch(func, self.solver_handles.setdefault(stream.device, torch.empty(1)), True)
        self.launches[stream] += not (self.replaying or self.capturing)
        result = func(*args, **kwargs)
        if self.capturing:
            self.capturing.graph.operations.append((func, args, kwargs, result))
        return result

    def touch(self, func, tensor, written):
        stream = self.current
        _, seen = self.history.setdefault(address(tensor), (tensor, {}))
        for (other, other_wrote), time in seen.items():
            if (written or other_wrote) and stream.clock.get(other, 0) < time:
                self.races.append((func, self.streams.index(other), self.streams.index(stream)))
        seen[stream, written] = stream.clock[stream]
