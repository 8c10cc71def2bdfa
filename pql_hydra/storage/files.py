"""Files that are either complete or absent."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
from pathlib import Path
from typing import BinaryIO, Iterator, Mapping

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """A file to write, which then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{suffix or path.suffix}")
    try:
        yield partial
        os.replace(partial, path)
    except OSError as error:
        if error.strerror:
            error.filename = str(path)  # a failed write names no file
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once all of it is on disk."""
    with replacing(path, PARTIAL_SUFFIX) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_together(files: Mapping[Path, bytes]) -> None:
    """Files that belong together: none is replaced until all of them are on disk."""
    with contextlib.ExitStack() as until_all_written:
        for path, content in files.items():
            if path.is_dir():  # which would fail only once others were in place
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
            partial = until_all_written.enter_context(replacing(path, PARTIAL_SUFFIX))
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def set_aside(path: Path) -> None:
    """Keep a damaged file, if there is one, under a name that nothing overwrites."""
    names = (path.with_name(f"{path.name}.damaged{n or ''}") for n in itertools.count())
    if path.exists():
        path.rename(next(name for name in names if not name.exists()))
