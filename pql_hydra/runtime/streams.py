"""Running a tick's phases on CUDA: a stream per role, and a captured graph for each."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, Mapping, Sequence

import torch

from pql_hydra.core.parts import ACTOR
from pql_hydra.runtime.capture import Job, capture, failures
from pql_hydra.runtime.executors import Jobs, SerialExecutor, ThreadExecutor
from pql_hydra.runtime.schedule import REPLAY, Edge

MAX_TICKS_AHEAD = 2


def cuda_of(device: torch.device) -> Any:
    """`torch.cuda` for a GPU, or else None. Tests put a stand-in here."""
    return torch.cuda if device.type == "cuda" else None


def executor_for(
    devices: Mapping[str, torch.device],
    edges: Sequence[Edge],
    graphs: Mapping[str, Sequence[Any]],
    concurrent: bool,
    default_actor_stream: bool,
) -> SerialExecutor:
    """The one that suits the actor's device. The arguments are `StreamExecutor`'s."""
    cuda = cuda_of(devices[ACTOR])
    if cuda is None:
        return ThreadExecutor() if concurrent else SerialExecutor()
    return StreamExecutor(devices, edges, graphs, concurrent, cuda, default_actor_stream)


class StreamExecutor(SerialExecutor):
    """Launches every job from the calling thread, and orders them with events.

    `devices` has an entry for each role; a replay replica is named `replay@DEVICE`. `graphs`
    names the roles whose work is captured, with the generators that each draws from. `cuda` is
    `torch.cuda`, or a stand-in for it. `default_actor_stream` is for a simulator that cannot be
    told which stream its tensors are used on.
    """

    def __init__(
        self,
        devices: Mapping[str, torch.device],
        edges: Sequence[Edge],
        graphs: Mapping[str, Sequence[Any]],
        concurrent: bool = True,
        cuda: Any = torch.cuda,
        default_actor_stream: bool = False,
    ) -> None:
        super().__init__()
        self.cuda, self.devices, self.concurrent = cuda, devices, concurrent
        self.streams = {role: cuda.Stream(device) for role, device in devices.items()}
        if default_actor_stream:
            self.streams[ACTOR] = cuda.default_stream(devices[ACTOR])
        # Which role's work touches memory that which role's exchange touches. Along an edge the
        # target's exchange reads what the source's work wrote; out of replay it is the reverse.
        self._sharing = {(b, a) if a == REPLAY else (a, b) for a, b, _ in edges}
        self._to_capture = dict(graphs)
        self._replays: dict[str, Job] = {}
        self._warm = False  # until the first learning tick, the actor's job is not yet its last
        self._exchanged: dict[str, Any] = {}  # the event after each role's latest exchange
        self._factorised: dict[torch.device, Any] = {}  # the event after each GPU's latest
        self._in_flight: deque[list[tuple[str, Any, Any]]] = deque()

    def tick(self, work: Jobs, exchange: Jobs, in_turn: bool = False) -> None:
        if in_turn:
            self._warm = True
        if self._warm and not in_turn:
            for role in [role for role in work if role in self._to_capture]:
                self._capture(role, work[role])
        if len(self._in_flight) >= MAX_TICKS_AHEAD:
            self._retire()
        spans: list[tuple[str, Any, Any]] = []

        def launch(role: str, job: Callable[[], None], after: Sequence[Any]) -> Any:
            if (in_turn or not self.concurrent) and spans:
                after = [*after, spans[-1][2]]
            spans.append((role, *self._launch(role, job, after)))
            return spans[-1][2]

        worked = {}
        for role, job in work.items():
            after = [event for other, event in self._exchanged.items() if self._clash(role, other)]
            worked[role] = launch(role, job if in_turn else self._replays.get(role, job), after)
        self._exchanged = {}
        for role, job in exchange.items():
            after = [event for other, event in worked.items() if self._clash(other, role)]
            self._exchanged[role] = launch(role, job, after)
        self._in_flight.append(spans)
        if in_turn:
            self.drain()

    def factorise(self, role: str, job: Job) -> None:
        stream, device = self.streams[role], self.devices[role]
        if device in self._factorised:
            stream.wait_event(self._factorised[device])
        job()
        self._factorised[device] = self.cuda.Event()
        self._factorised[device].record(stream)

    def close(self) -> None:
        failures.clear()  # so that the next run in this process tries again, and says so

    def drain(self) -> None:
        for device in dict.fromkeys(self.devices.values()):
            self.cuda.synchronize(device)
        while self._in_flight:
            self._retire()

    def _clash(self, working: str, exchanging: str) -> bool:
        other_replica = "@" in exchanging and self.devices[exchanging] != self.devices[working]
        shared = (working, exchanging.partition("@")[0]) in self._sharing
        return shared and (working == ACTOR or not other_replica)

    def _launch(self, role: str, job: Callable[[], None], after: Sequence[Any]) -> tuple[Any, Any]:
        stream = self.streams[role]
        for event in after:
            stream.wait_event(event)
        start, end = self.cuda.Event(enable_timing=True), self.cuda.Event(enable_timing=True)
        with self.cuda.stream(stream):
            start.record(stream)
            job()
            end.record(stream)
        return start, end

    def _retire(self) -> None:
        for role, start, end in self._in_flight.popleft():
            end.synchronize()
            self._busy[role] += start.elapsed_time(end) / 1000

    def _capture(self, role: str, job: Callable[[], None]) -> None:
        """On the role's own stream: graphs captured on one stream would share cuBLAS's scratch
        memory, and then run at the same time."""
        self.drain()
        generators, stream = self._to_capture.pop(role), self.streams[role]
        self._replays[role] = capture(job, generators, stream, self.devices[role], self.cuda)
        self.drain()
