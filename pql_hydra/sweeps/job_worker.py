"""The process of one sweep job. Its argument is the job's file."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from pathlib import Path
from typing import Any

from pql_hydra.cli.command import run_command
from pql_hydra.config.composer import Composer, Request
from pql_hydra.config.resolve import hardware_preset
from pql_hydra.runs.folder import RunFolder, read_json, write_json
from pql_hydra.training.run import run


def stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def for_here(record: dict[str, Any]) -> dict[str, Any]:
    """The job's values. The launcher may have composed them on other hardware than this."""
    values = record["values"]
    if values["preset"] == hardware_preset(values) or not record["preset_is_auto"]:
        return values
    place = [f"hydra.job.{key}={record['number']}" for key in ("num", "id")]
    here = Composer(record["config_dir"]).request(record["overrides"] + place).values
    return {**here, "logger": values["logger"]}


def main(arguments: list[str]) -> None:
    if cores := os.environ.get("PQL_HYDRA_AFFINITY"):
        os.sched_setaffinity(0, map(int, cores.split(",")))
    threading.Thread(target=stop_with_parent, daemon=True).start()
    file = Path(arguments[0])
    record, folder = read_json(file), RunFolder(file.parent)
    try:
        values = {"resume": str(folder.path)} if folder.is_used else for_here(record)
        run(Request(values, folder.path))
    except Exception as error:
        with contextlib.suppress(OSError):
            write_json(file, {**record, "error": str(error) or type(error).__name__})
        raise


if __name__ == "__main__":
    run_command(main, only_logs=True)
