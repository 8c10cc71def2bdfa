"""Copies that take no more disk when another run has the same file: they are hard links.

The user's cache folder has a list of where each such file is, and no file itself. So a file's
space is freed with the last run that has it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Iterator

import platformdirs
from filelock import FileLock

from pql_hydra.storage.files import write_text

REMEMBERED = 8  # places for each file
LOCK_SECONDS = 120


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class SharedFiles:
    def __init__(self, places: dict[str, list[str]]) -> None:
        self.places = places  # by digest, the newest first

    def copy(self, source: Path, digest: str, target: Path) -> None:
        """Never links to `source`, which its owner may edit. The copy is read-only, as an edit
        would reach every run that shares it."""
        for place in map(Path, self.places.get(digest, ())):
            with contextlib.suppress(OSError):  # it has gone, or is on another disk
                if digest_of(place) == digest:
                    return os.link(place, target)
        shutil.copyfile(source, target)
        return target.chmod(0o444)

    def remember(self, digest: str, place: Path) -> None:
        self.places[digest] = [str(place), *self.places.get(digest, ())][:REMEMBERED]


@contextlib.contextmanager
def shared_files() -> Iterator[SharedFiles]:
    """One process at a time, so that a sweep's jobs find the first one's files. Without a cache
    folder to write to, nothing is shared."""
    record, places = platformdirs.user_cache_path("pql_hydra") / "shared_files.json", {}
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ValueError):
            record.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(record.with_suffix(".lock"), timeout=LOCK_SECONDS))
            places = json.loads(record.read_bytes())
        yield SharedFiles(places)
        left = {digest: list(filter(os.path.exists, paths)) for digest, paths in places.items()}
        with contextlib.suppress(OSError):
            write_text(record, json.dumps({digest: x for digest, x in left.items() if x}))
