"""A stand-in for torch.cuda that finds races and replays graphs, on a CPU.

It models the order that streams and events impose, and that a graph replays fixed operations on
fixed memory. It models no kernel, allocator or driver.
"""

import contextlib
import gc
from collections import Counter
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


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


def address(tensor):
    return tensor.untyped_storage().data_ptr()


def merge(clock, other):
    for stream, time in other.items():
        clock[stream] = max(time, clock.get(stream, 0))


class Stream:
    def __init__(self, cuda):
        self.cuda, self.clock = cuda, {}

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
        assert self.cuda.current_device is not None, "its state would be allocated on cuda:0"
        self.generators.append(generator)

    @torch.no_grad()
    def replay(self):
        self.cuda.replaying = True
        for func, args, kwargs, recorded in self.operations:
            result = func(*args, **kwargs)
            if all(output.alias_info is None for output in func._schema.returns):
                for old, new in zip(tensors_in(recorded), tensors_in(result)):
                    old.detach().copy_(new)
        self.cuda.replaying = False
        self.cuda.launches[self.cuda.current] += 1


class FakeCuda(TorchDispatchMode):
    """Vector clocks: an access is ordered after another if its stream's clock has reached it."""

    def __init__(self):
        super().__init__()
        self.streams, self.races, self.graphs = [], [], []
        self.waits, self.skipped_wait = 0, None
        self.host = {}
        self.launches, self.replaying = Counter(), False  # of kernels and graphs, on each stream
        self.current = self.Stream()  # the default stream
        self.capturing = self.current_device = None
        self.history = {}  # address: the tensor, kept so that no address is reused, and accesses

    def Stream(self, device=None):
        self.streams.append(Stream(self))
        return self.streams[-1]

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
        self.current_device = device
        yield
        self.current_device = None

    def synchronize(self, device=None):
        for stream in self.streams:
            merge(self.host, stream.clock)

    @contextlib.contextmanager
    def stream(self, stream):
        previous, self.current = self.current, stream
        yield
        self.current = previous

    @contextlib.contextmanager
    def graph(self, graph, pool, stream):
        """Runs the work to record it, and then undoes it, since a real capture runs nothing."""
        assert not gc.isenabled(), "a collection may abort a capture"
        graph.stream, graph.pool = stream, pool
        states = [(generator, generator.get_state()) for generator in graph.generators]
        self.capturing = capture = SimpleNamespace(graph=graph, before=[])
        with self.stream(stream):
            yield
            self.capturing = None
            for tensor, value in reversed(capture.before):
                tensor.copy_(value)
        for generator, state in states:
            generator.set_state(state)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, stream = kwargs or {}, self.current
        merge(stream.clock, self.host)
        stream.clock[stream] = stream.clock.get(stream, 0) + 1
        for tensor, written in accesses(func, args, kwargs):
            self.touch(func, tensor, written)
            if written and self.capturing:
                self.capturing.before.append((tensor.detach(), tensor.detach().clone()))
        self.launches[stream] += not (self.replaying or self.capturing)
        result = func(*args, **kwargs)
        if self.capturing:
            assert func is not torch.ops.aten._local_scalar_dense.default, "a host sync"
            generators = [g for g in tree_leaves((args, kwargs)) if isinstance(g, torch.Generator)]
            assert len(generators) <= len(self.capturing.graph.generators), (
                "an unregistered generator"
            )
            self.capturing.graph.operations.append((func, args, kwargs, result))
        return result

    def touch(self, func, tensor, written):
        stream = self.current
        _, seen = self.history.setdefault(address(tensor), (tensor, {}))
        for (other, other_wrote), time in seen.items():
            if (written or other_wrote) and stream.clock.get(other, 0) < time:
                self.races.append((func, self.streams.index(other), self.streams.index(stream)))
        seen[stream, written] = stream.clock[stream]
