"""Where compiled code is kept: in the user's cache folder, so that it outlives a reboot.

The code is for one kind of processor and one torch, and the nodes of a cluster may share a home. So
each kind has its own folder. A folder that a run may be reading is never emptied. Instead, one that
is full is retired: new runs start another, and it goes when its last user has.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import platform
import shutil
import time
import uuid
from pathlib import Path

import torch
from filelock import FileLock, Timeout

MAX_BYTES = 2**30  # in a folder that takes new users
MAX_IDLE_SECONDS = 30 * 24 * 3600
RETIRED, USERS = "retired", "users"


class CompileCache:
    """A folder under `root`, which stays for as long as this object or its process does."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "lock", timeout=30):
            for folder in [x for x in root.iterdir() if x.is_dir()]:
                _tidy(folder)
            kind = _machine_kind()
            folders = (root / f"{kind}-{number}" for number in itertools.count())
            usable = (x for x in folders if not (x / RETIRED).exists())
            existing = (x for x in sorted(root.glob(f"{kind}-*")) if not (x / RETIRED).exists())
            self.folder = next(itertools.chain(existing, usable))
            (self.folder / USERS).mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(
                self.folder / USERS / f"{uuid.uuid4().hex}.lock", thread_local=False
            )
            self._lock.acquire()


def _tidy(folder: Path) -> None:
    users = folder / USERS
    idle = not users.exists() or time.time() - users.stat().st_mtime > MAX_IDLE_SECONDS
    alive = [lock for lock in list(users.glob("*.lock")) if _is_held(lock)]
    if _bytes_in(folder) > MAX_BYTES:
        (folder / RETIRED).touch()
    if not alive and (idle or (folder / RETIRED).exists()):
        shutil.rmtree(folder)


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            path.unlink()
    except Timeout:
        return True
    return False


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # another run's temporary file
                total += Path(parent, name).stat().st_size
    return total


def _machine_kind() -> str:
    facts = {platform.machine(), *platform.libc_ver(), str(torch.__version__)}
    info = Path("/proc/cpuinfo")
    if info.exists():
        lines = info.read_text().splitlines()
        facts.update(x for x in lines if x.startswith(("model name", "flags", "Features")))
    return hashlib.sha256(" ".join(sorted(facts)).encode()).hexdigest()[:12]
