"""The config inside a checkpoint, read without torch, which some simulators must precede."""

from __future__ import annotations

import collections
import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

from pql_hydra.storage.migration import FORMAT_VERSION, config_of_checkpoint


class _PlainValues(pickle.Unpickler):
    """Imports and calls nothing that the file names, so tensors come out as None."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        return lambda *arguments: None

    def persistent_load(self, storage: Any) -> None:
        return None


def config_in(checkpoint: Path) -> dict[str, Any]:
    """Empty if the file has none, or cannot be read: `read_checkpoint` says why."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            (entry,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            content = _PlainValues(io.BytesIO(archive.read(entry))).load()
        is_readable = content["config"] and content["format_version"] <= FORMAT_VERSION
    except Exception:
        return {}
    return config_of_checkpoint(content) if is_readable else {}
