"""The checkpoint file: tensors and plain values under a format version."""

from __future__ import annotations

import os
import pickle
import zipfile
from pathlib import Path
from typing import Any, Mapping, Union

import torch

from pql_hydra.core.errors import InputError
from pql_hydra.core.migration import upgraded_checkpoint
from pql_hydra.core.storage import atomic_write

FORMAT = "pql_hydra"
FORMAT_VERSION = 2
PathLike = Union[str, "os.PathLike[str]"]


def write_checkpoint(path: PathLike, content: Mapping[str, Any]) -> None:
    """Raises OSError if it cannot be written, leaving any earlier file as it was."""
    with atomic_write(Path(path).expanduser()) as file:
        try:
            torch.save({"format": FORMAT, "format_version": FORMAT_VERSION, **content}, file)
        except RuntimeError as error:  # torch's zip writer hides a failed write behind its own
            raise OSError(str(error.__context__ or error)) from error


def read_checkpoint(path: PathLike, map_location: Any = "cpu") -> dict[str, Any]:
    """Runs no code from the file. Tensors are mapped, so unused replay rows are never read."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no checkpoint file at {path}.")
    foreign = InputError(f"{path} is not a pql_hydra checkpoint.")
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            if b"PK\x03\x04".startswith(file.read(4)):
                raise InputError(f"{path} is truncated: it stops before a checkpoint would end.")
        raise foreign
    try:
        content = torch.load(str(path), map_location=map_location, weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError(f"{foreign} It holds objects that could run code when loaded.") from None
    except Exception as error:
        raise InputError(f"{path} is damaged, or not a pql_hydra checkpoint: {error}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise foreign
    version = content.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, which is newer than this pql_hydra reads "
            f"({FORMAT_VERSION}). Upgrade pql_hydra."
        )
    return upgraded_checkpoint(content)
