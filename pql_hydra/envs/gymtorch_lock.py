"""The lock file that torch holds while it builds Isaac Gym's extension, gymtorch.

A build that is killed leaves the file behind, and torch then waits on it silently and for ever.
"""

from __future__ import annotations

import logging
import os
import sys
import time
from pathlib import Path

import torch

from pql_hydra.errors import InputError

log = logging.getLogger(__name__)
LONGEST_BUILD_SECONDS = 600
QUIET_SECONDS = 10  # every start holds the lock for a moment, to check the build


def lock_file() -> Path:
    folder = os.environ.get("TORCH_EXTENSIONS_DIR")
    if folder is None:
        from torch.utils.cpp_extension import get_default_build_root

        python = f"py{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"
        build = f"cu{torch.version.cuda.replace('.', '')}" if torch.version.cuda else "cpu"
        folder = os.path.join(get_default_build_root(), f"{python}_{build}")
    return Path(folder, "gymtorch", "lock")


def wait_for_other_builds() -> None:
    """The file is never removed here: its owner may be alive on another machine of a cluster."""
    lock, warned = lock_file(), False
    while (age := _age(lock)) is not None:
        if age > LONGEST_BUILD_SECONDS:
            raise InputError(
                f"A build of Isaac Gym's gymtorch left its lock file {age / 60:,.0f} minutes ago, "
                f"and torch would wait on it for ever. Delete {lock}"
            )
        if age > QUIET_SECONDS and not warned:
            log.warning("Waiting for another build of gymtorch. If none runs, delete %s", lock)
            warned = True
        time.sleep(0.2)


def _age(file: Path) -> float | None:
    try:
        return time.time() - file.stat().st_mtime
    except FileNotFoundError:
        return None
