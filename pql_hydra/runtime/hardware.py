"""What this machine has: cores, memory and CUDA devices."""

from __future__ import annotations

import contextlib
import math
import os
import resource
from importlib import metadata
from pathlib import Path

import psutil

from pql_hydra.errors import InputError

CGROUP = Path("/sys/fs/cgroup")


def core_count() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    import joblib  # here, as it imports NumPy

    cores = joblib.cpu_count()
    with contextlib.suppress(KeyError, ValueError):
        cores = min(cores, math.ceil(float(os.environ["PQL_HYDRA_CORES"])))
    return max(1, cores)


def free_memory(device: str) -> int:
    if device.startswith("cuda"):
        import torch

        return torch.cuda.mem_get_info(torch.device(device))[0]
    free = psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int((CGROUP / name).read_text()) - used.rss)
    for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.rss)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free = min(free, limit - taken)
    return max(0, free)


def has_bfloat16(device: str) -> bool:
    """Whether the hardware multiplies it natively."""
    import torch

    if device != "cpu":
        return torch.cuda.get_device_capability(torch.device(device))[0] >= 8
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def has_cuda() -> bool:
    if metadata.version("torch").endswith("+cpu"):  # which spares the seconds of an import
        return False
    import torch

    return torch.cuda.is_available()


def resolve_device(key: str, device: str) -> str:
    """`cpu` or `cuda:N`."""
    import torch

    count = torch.cuda.device_count() if has_cuda() else 0
    if device == "cpu" or (device == "auto" and not count):
        return "cpu"
    kind, _, index = ("cuda" if device == "auto" else device).partition(":")
    if kind == "cuda" and (index or "0").isdigit() and int(index or 0) < count:
        return f"cuda:{int(index or 0)}"
    found = ", ".join(["cpu", *(f"cuda:{number}" for number in range(count))])
    raise InputError(f"{key}={device}: this machine has no such device. Allowed here: {found}.")
