"""Keeps the C allocator and Python's collector from wasting time."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import platform
from typing import Iterator

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
MIB = 2**20


def keep_freed_memory() -> None:
    """By default glibc hands an update's activations back to the system, and the next update
    pays a page fault for every 4 KiB of them."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)  # the most that glibc allows
        mallopt(M_TRIM_THRESHOLD, 512 * MIB)
        mallopt(M_TOP_PAD, 64 * MIB)  # which keeps a thread's extra heaps too


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Importing torch and compiling make many long-lived objects, which need no scanning."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
