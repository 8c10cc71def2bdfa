"""The checkpoint file: tensors and plain values under a format version."""

from __future__ import annotations

import contextlib
import errno
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any, Mapping, Union

import torch

from pql_hydra.errors import InputError
from pql_hydra.storage.files import atomic_write
from pql_hydra.storage.migration import FORMAT_VERSION, upgraded_checkpoint

FORMAT = "pql_hydra"
PathLike = Union[str, "os.PathLike[str]"]


def write_checkpoint(path: PathLike, content: Mapping[str, Any]) -> None:
    """Raises OSError if it cannot be written, leaving any earlier file as it was."""
    with atomic_write(Path(path).expanduser()) as file, contextlib.ExitStack() as undo:
        if hasattr(torch.serialization, "get_crc32_options"):  # a program may switch them off
            switch = torch.serialization.set_crc32_options
            undo.callback(switch, torch.serialization.get_crc32_options())
            switch(True)
        try:
            torch.save({"format": FORMAT, "format_version": FORMAT_VERSION, **content}, file)
        except RuntimeError as error:  # torch's zip writer hides a failed write behind its own
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise OSError(errno.EIO, str(error)) from error


def read_checkpoint(path: PathLike, map_location: Any = "cpu") -> dict[str, Any]:
    """Runs no code from the file. Tensors are mapped, so unused replay rows take no memory."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no checkpoint file at {path}.")
    foreign = InputError(f"{path} is not a pql_hydra checkpoint.")
    try:
        # All through one descriptor, as a run may put its next save in this one's place meanwhile.
        with path.open("rb") as file:
            start = file.read(4)
            if not zipfile.is_zipfile(file):
                cut = InputError(f"{path} is truncated or damaged: it lacks a checkpoint's end.")
                raise cut if b"PK\x03\x04".startswith(start) else foreign
            with zipfile.ZipFile(file) as archive:  # torch writes checksums, and never reads them
                if (entry := archive.testzip()) is not None:
                    raise ValueError(f"{entry} fails its checksum.")
            file.seek(0)
            opened = f"/dev/fd/{file.fileno()}"  # torch maps a file only by name
            content = torch.load(opened, map_location=map_location, weights_only=True, mmap=True)
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise InputError(f"{foreign} It holds objects that could run code when loaded.") from None
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{path} is damaged, or not a pql_hydra checkpoint: {reason}.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise foreign
    version = content.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, which is newer than this pql_hydra reads "
            f"({FORMAT_VERSION}). Upgrade pql_hydra."
        )
    return upgraded_checkpoint(content)
