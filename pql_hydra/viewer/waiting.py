"""Waits for a run's first checkpoint. Importing this imports no torch."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

from pql_hydra.runs.folder import RunFolder

POLL_SECONDS = 0.5


def wait_for_checkpoint(given: str) -> None:
    """Returns once the checkpoint is there, or when no run is going to save it."""
    path = Path(given).expanduser().resolve()
    if path.match("checkpoints/latest.pt") or path.match("checkpoints/best.pt"):
        run, file = RunFolder(path.parents[1]), path
    else:
        run = RunFolder(path)
        file = run.latest

    def is_to_come() -> bool:
        if file.exists() or path.is_file() or run.summary.exists():
            return False
        return _is_being_started(run.path) or (run.about.exists() and run.config.exists())

    if is_to_come():
        print(f"Waiting for the run to save {file}. Ctrl-C ends it.", flush=True)
        while is_to_come():
            time.sleep(POLL_SECONDS)


def _is_being_started(folder: Path) -> bool:
    """A run makes its folder only once its environments are built. Until then, only its command
    line tells it from a mistyped path."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError, RuntimeError):
            arguments = process.cmdline()
            if "pql_hydra.train" not in arguments:
                continue
            for argument in arguments:
                key, _, value = argument.partition("=")
                if key == "hydra.run.dir":
                    named = Path(process.cwd()) / Path(value.strip("'\"")).expanduser()
                    if named.resolve() == folder:
                        return True
    return False
