"""A clip as mjlab and holosoma save it."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.motions.clip import Clip, require_within_limits

NEEDED = ("joint_pos", "body_pos_w", "body_quat_w")
ROOT_COLUMNS = 7  # of holosoma's joint_pos: position, then the quaternion as wxyz


def read_npz(file: Path) -> Clip:
    try:
        with zipfile.ZipFile(file) as archive:
            require_within_limits(size=sum(entry.file_size for entry in archive.infolist()))
        with np.load(file, allow_pickle=False) as arrays:
            return _clip(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError("it is not an intact .npz file, as numpy.savez writes.") from None


def _clip(arrays: Any) -> Clip:
    if missing := [name for name in NEEDED if name not in arrays]:
        raise InputError(
            f"it lacks {', '.join(missing)}, which mjlab's and holosoma's clips have. "
            f"It has: {', '.join(arrays) or 'no array'}."
        )
    angles = _numbers(arrays, "joint_pos", "frames", "joints")
    require_within_limits(frames=len(angles))
    positions = _numbers(arrays, "body_pos_w", len(angles), "bodies", 3)
    quaternions = _numbers(arrays, "body_quat_w", len(angles), positions.shape[1], 4)
    names, fps = _names(arrays, "joint_names"), None
    if "fps" in arrays:
        rates = _read(arrays, "fps")
        if rates.size != 1 or rates.dtype.kind not in "iuf" or not 1 <= rates.item() <= 10_000:
            raise InputError(f"its fps is {rates.ravel()[:3]}, not one number from 1 to 10,000.")
        fps = float(rates.item())
    if names and angles.shape[1] == ROOT_COLUMNS + len(names):
        position, quaternion, angles = np.split(angles, [3, ROOT_COLUMNS], axis=1)
    else:
        root = int((_names(arrays, "body_names") or [])[:1] == ["world"] and positions.shape[1] > 1)
        position, quaternion = positions[:, root], quaternions[:, root]
    if names and len(names) != angles.shape[1]:
        raise InputError(f"it has {len(names)} joint_names for {angles.shape[1]} angles.")
    return Clip(position, quaternion, "wxyz", angles, names, fps, positions)


def _read(arrays: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(arrays[name])
    except (ValueError, MemoryError):
        raise InputError(
            f"{name} is damaged, or holds Python objects, which are pickles and never loaded. "
            "Save names with dtype=str, and numbers with dtype=float."
        ) from None


def _names(arrays: Any, name: str) -> list[str] | None:
    return _read(arrays, name).astype(str).ravel().tolist() if name in arrays else None


def _numbers(arrays: Any, name: str, *shape: int | str) -> np.ndarray:
    array = _read(arrays, name)
    fits = array.ndim == len(shape) and all(
        size > 0 if isinstance(wanted, str) else size == wanted
        for size, wanted in zip(array.shape, shape)
    )
    if array.dtype.kind not in "iuf" or not fits:
        raise InputError(
            f"{name} is {[*array.shape]} of {array.dtype}, not [{', '.join(map(str, shape))}] "
            "of numbers."
        )
    if not np.isfinite(array).all():
        frame = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{name} is NaN or infinite in frame {frame}.")
    return array.astype(np.float64)
