"""The process of one sweep job. Its argument is the job's file."""

from __future__ import annotations

import os
import signal
import threading
from pathlib import Path

from pql_hydra.config.composer import Request
from pql_hydra.core.command import run_command
from pql_hydra.runs.folder import RunFolder, read_json, write_json
from pql_hydra.training.run import run


def stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main(arguments: list[str]) -> None:
    if cores := os.environ.get("PQL_HYDRA_AFFINITY"):
        os.sched_setaffinity(0, map(int, cores.split(",")))
    threading.Thread(target=stop_with_parent, daemon=True).start()
    file = Path(arguments[0])
    record, folder = read_json(file), RunFolder(file.parent)
    values = {"resume": str(folder.path)} if folder.config.exists() else record["values"]
    try:
        run(Request(values, folder.path))
    except Exception as error:
        write_json(file, {**record, "error": str(error) or type(error).__name__})
        raise


if __name__ == "__main__":
    run_command(main)
