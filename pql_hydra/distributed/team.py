"""A run's processes, and how the leader tells the others what to do next."""

from __future__ import annotations

import contextlib
import datetime
import enum
import io
import os
import socket
import time
from signal import SIGHUP
from typing import Any, Counter, Iterator

import torch
from torch import distributed as dist

from pql_hydra.distributed.place import Place
from pql_hydra.errors import TrainingError

# A process waits for the others for so many times `hang_seconds`, but long enough for compiling.
WAITS_PER_HANG, SHORTEST_WAIT = 3, 600.0
NO_LIMIT = datetime.timedelta(days=20)


class Order(enum.IntEnum):
    BUILD = 1
    PREPARE = 2
    TICK = 3
    COLLECT = 4
    SAVE = 5
    WAIT = 6
    END = 7


class ProcessLost(TrainingError):
    def __init__(self) -> None:
        super().__init__(
            "Another of this run's processes has ended, or has stopped answering. If it failed, "
            "its own output says why. resume=RUN goes on, on any number of processes."
        )


class Team:
    """Orders and messages go through gloo, from the main thread. Making one waits for all."""

    def __init__(self, place: Place) -> None:
        self.place = place
        #: Whether the others are known to wait for an order. Once an order has failed half done,
        #: they are not, and any further collective could hang.
        self.in_step = True
        self.lost = False  # whether a collective has failed
        self.signal = 0  # the number of a signal that any process has had, as of the last order
        if place.local_size == place.size:  # one machine needs no port that others can reach
            loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
            for library in ("GLOO", "NCCL"):
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
        with self.communicating():
            dist.init_process_group("gloo")
        self._group: Any = dist.group.WORLD
        self._torchrun, self._last_order = os.getppid(), time.monotonic()
        self._traffic: list[Counter[str]] = []
        self._timeout, self._has_ended = NO_LIMIT, False

    def set_patience(self, hang_seconds: float | None) -> None:
        """For orders, and for the groups made from here on. All processes must call it."""
        if hang_seconds is not None:
            seconds = max(WAITS_PER_HANG * hang_seconds, SHORTEST_WAIT)
            self._timeout = datetime.timedelta(seconds=min(seconds, NO_LIMIT.total_seconds()))
        self._group = self.new_group(torch.device("cpu"))

    def new_group(self, device: torch.device) -> Any:
        """All processes must make their groups in the same order."""
        backend = "nccl" if device.type == "cuda" else "gloo"
        with self.communicating():
            return dist.new_group(timeout=self._timeout, backend=backend)

    def new_traffic(self) -> Counter[str]:
        """Where one role counts its `collectives`, and the `bytes` that this process gives them."""
        self._traffic.append(Counter())
        return self._traffic[-1]

    def take_traffic(self) -> Counter[str]:
        """That of all roles since the last call."""
        total = sum(self._traffic, Counter[str]())
        for counter in self._traffic:
            counter.clear()
        return total

    @contextlib.contextmanager
    def ordering(self, order: Order, value: float = 0.0) -> Iterator[None]:
        """The leader does its own part of the order inside this."""
        if not self.in_step:
            raise ProcessLost
        self.in_step = False
        self._exchange(order, value, 0)
        with self.explaining_loss():
            yield
        self.in_step = True

    @contextlib.contextmanager
    def communicating(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # which is all that gloo raises
            self.lost = True
            raise ProcessLost from error

    @contextlib.contextmanager
    def explaining_loss(self) -> Iterator[None]:
        """Compiled code puts an error of its own in the place of ProcessLost."""
        try:
            yield
        except Exception as error:
            if self.lost and not isinstance(error, ProcessLost):
                raise ProcessLost from error
            raise

    def keep_waiting(self) -> None:
        """The leader calls this often during long work of its own, or the others would give up."""
        if time.monotonic() - self._last_order > self._timeout.total_seconds() / WAITS_PER_HANG:
            with self.ordering(Order.WAIT):
                pass

    def next_order(self, signal: int = 0) -> tuple[Order, float]:
        """Waits for the leader, and tells it of any `signal` that this process has had."""
        return self._exchange(0, 0.0, signal)

    def leave(self) -> None:
        """The leader lets the others go. If they are not in step, they find out when it ends."""
        if not self.place.rank:
            with contextlib.suppress(ProcessLost), self.ordering(Order.END):
                pass
        if self._has_ended:
            dist.destroy_process_group()

    def from_leader(self, message: Any = None) -> Any:
        """A message is tensors and plain values, as in a checkpoint. It can run no code."""
        data = _encoded(message)
        length = torch.tensor(len(data))
        with self.communicating():
            dist.broadcast(length, 0, self._group)
            if self.place.rank:
                data = torch.empty(int(length), dtype=torch.uint8)
            dist.broadcast(data, 0, self._group)
        return _decoded(data) if self.place.rank else message

    def to_leader(self, message: Any) -> None:
        data = _encoded(message)
        with self.communicating():
            dist.send(torch.tensor(len(data)), 0, self._group)
            dist.send(data, 0, self._group)

    def from_others(self) -> list[Any]:
        """What each of them has given to `to_leader`, in the order of their ranks."""
        messages = []
        for rank in range(1, self.place.size):
            length = torch.tensor(0)
            with self.communicating():
                dist.recv(length, rank, self._group)
                data = torch.empty(int(length), dtype=torch.uint8)
                dist.recv(data, rank, self._group)
            messages.append(_decoded(data))
        return messages

    def _exchange(self, order: int, value: float, signal: int) -> tuple[Order, float]:
        if os.getppid() != self._torchrun:  # it died of a signal that it does not pass on
            signal = signal or SIGHUP
        self._last_order = time.monotonic()
        numbers = torch.tensor([order, value, signal], dtype=torch.float64)
        with self.communicating():
            dist.all_reduce(numbers, dist.ReduceOp.MAX, self._group)
        self.signal = int(numbers[2])
        self._has_ended = int(numbers[0]) == Order.END
        return Order(int(numbers[0])), float(numbers[1])


def _encoded(message: Any) -> torch.Tensor:
    buffer = io.BytesIO()
    torch.save(message, buffer)
    return torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)


def _decoded(data: torch.Tensor) -> Any:
    return torch.load(io.BytesIO(data.numpy().data), map_location="cpu", weights_only=True)
