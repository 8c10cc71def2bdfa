"""Episodes as arrays with a row for each step, and the .npz file that holds them."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.storage.files import atomic_write

#: Each array, and how many dimensions it has.
STEP_ARRAYS = {"obs": 2, "action": 2, "reward": 1, "next_obs": 2, "terminated": 1, "truncated": 1}
FLAGS = ("terminated", "truncated")
DEMOS_FILE = "demos.npz"  # a run's copy, in its folder
MAX_BYTES = 8 * 2**30  # unpacked


@dataclasses.dataclass
class Episodes:
    """One after another. Observations are raw rows, and actions are in the task's units."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    task: str = ""  # what gave them, in the form of `demos.fit.task_record`, if that is known

    @classmethod
    def of(cls, arrays: Mapping[str, Any], task: str = "") -> Episodes:
        """Raises InputError unless `arrays` are whole episodes of finite numbers."""
        if missing := [name for name in STEP_ARRAYS if name not in arrays]:
            found = ", ".join(arrays) or "no array"
            raise InputError(f"it lacks {', '.join(missing)}. It has {found}.")
        checked = {name: _numbers(name, arrays[name]) for name in STEP_ARRAYS}
        for name, array in checked.items():
            if len(array) != len(checked["obs"]):
                raise InputError(
                    f"{name} has {len(array):,} steps, and obs {len(checked['obs']):,}."
                )
        episodes = cls(**checked, task=task)
        episodes._check_ends()
        return episodes

    @property
    def ends(self) -> np.ndarray:
        return self.terminated | self.truncated

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name in STEP_ARRAYS:
            digest.update(np.ascontiguousarray(getattr(self, name)).data)
        return digest.hexdigest()

    def write(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in STEP_ARRAYS}
        with atomic_write(path) as file:
            np.savez(file, **arrays, task=np.array(self.task))

    def _check_ends(self) -> None:
        if self.next_obs.shape != self.obs.shape:
            raise InputError(
                f"next_obs has shape {[*self.next_obs.shape]}, and obs {[*self.obs.shape]}."
            )
        if not self.ends[-1]:
            raise InputError("its last episode has no end. Set truncated at its last step.")
        jumps = (self.next_obs[:-1] != self.obs[1:]).any(1) & ~self.ends[:-1]
        if jumps.any():
            raise InputError(
                f"next_obs of step {jumps.argmax():,} is not obs of the next, but it is neither "
                "terminated nor truncated. Steps must be in order, and each episode's end marked."
            )


def _numbers(name: str, values: Any) -> np.ndarray:
    array, dimensions = np.asarray(values), STEP_ARRAYS[name]
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers, not {array.dtype}.")
    if array.size == 0:
        raise InputError(f"{name} is empty.")
    if array.ndim == 0 or (dimensions == 1 and array.size != len(array)):
        raise InputError(f"{name} has shape {[*array.shape]}, not an entry for each step.")
    with np.errstate(over="ignore"):
        array = array.reshape(len(array), *[-1] * (dimensions - 1)).astype(np.float32)
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} is not finite at step {np.argwhere(~np.isfinite(array))[0, 0]:,}."
        )
    if name in FLAGS and not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} must be true or false.")
    return array != 0 if name in FLAGS else array


def read_episodes(path: Path) -> Episodes:
    """No pickle is loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = math.fsum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(
                f"it unpacks to {size / 2**30:.0f} GiB, over the {MAX_BYTES // 2**30} allowed."
            )
        with np.load(path, allow_pickle=False) as file:
            arrays = {
                name: _read(file, name) if name in (*STEP_ARRAYS, "task") else None for name in file
            }
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError("it is not an intact .npz file, as numpy.savez writes.") from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror or error}).") from None
    return Episodes.of(arrays, str(arrays.get("task", "")))


def _read(file: Any, name: str) -> np.ndarray:
    try:
        return file[name]
    except (ValueError, MemoryError) as error:
        raise InputError(
            f"{name} is damaged, or is a pickle, which is never loaded ({error})."
        ) from None
