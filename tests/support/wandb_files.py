"""Reads back what the real W&B client wrote while offline."""

import contextlib
import json
import struct
import time
from pathlib import Path
from types import SimpleNamespace

from google.protobuf.message import DecodeError
from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7  # LevelDB's log format
FULL, LAST = 1, 4


def records(path):
    data, offset, pending = path.read_bytes(), HEADER, b""
    while offset + HEADER <= len(data):
        if BLOCK - offset % BLOCK < HEADER:
            offset += BLOCK - offset % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, offset)
        pending += data[offset + HEADER : offset + HEADER + length]
        offset += HEADER + length
        if kind in (FULL, LAST):
            yield Record.FromString(pending)
            pending = b""


def closed_records(path):
    """The client's service may still be writing the file just after `finish` returns."""
    for _ in range(100):
        with contextlib.suppress(DecodeError):
            found = list(records(path))
            if any(record.HasField("exit") for record in found):
                return found
        time.sleep(0.1)
    raise AssertionError(f"{path} has no exit record")


def values(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def wandb_runs(folder):
    """One entry each time a run in `folder` was started, oldest first."""
    runs = []
    for path in sorted(Path(folder).glob("wandb/offline-run-*/run-*.wandb")):
        found = closed_records(path)
        kinds = {
            kind: [getattr(r, kind) for r in found if r.HasField(kind)]
            for kind in ("run", "history", "metric", "artifact", "exit")
        }
        run = kinds["run"][0]
        runs.append(
            SimpleNamespace(
                id=run.run_id,
                path=path,
                records=found,
                name=run.display_name,
                group=run.run_group,
                tags=list(run.tags),
                config=values(run.config.update),
                rows=[values(row.item) for row in kinds["history"]],
                metrics=kinds["metric"],
                artifacts=kinds["artifact"],
                exit_code=kinds["exit"][-1].exit_code,
            )
        )
    return runs
