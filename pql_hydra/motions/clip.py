"""A clip as its file has it, and the files that `task.kwargs.motion` names."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pql_hydra.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".npz")
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
MAX_FRAMES = 100_000  # in a file, and control steps in all of a task's clips
MAX_BYTES = 512 * 2**20  # unpacked
NO_PICKLES = (
    "a pickle can run code, so none is ever loaded. Convert it to a CSV file of position, "
    "quaternion (xyzw) and joint angles."
)


@dataclass(frozen=True)
class Clip:
    """Arrays have a row for each frame."""

    position: np.ndarray  # [T, 3]: of the model's root body
    quaternion: np.ndarray  # [T, 4]: its orientation, in `order`
    order: str  # xyzw or wxyz
    angles: np.ndarray  # [T, joints]
    joint_names: list[str] | None = None
    fps: float | None = None
    body_positions: np.ndarray | None = None  # [T, bodies, 3], to check the angles against


def clip_files(motion: Path) -> list[Path]:
    """`motion`, or the clips in that folder by name."""
    if motion.is_file():
        return [motion]
    if not motion.is_dir():
        raise InputError(f"task.kwargs.motion={motion}: there is no such file or folder.")
    visible = [x for x in sorted(motion.iterdir()) if x.is_file() and x.name[0] not in ".~"]
    # Beside clips, a .txt file is more often a licence or notes.
    files = [x for x in visible if x.suffix.lower() in SUFFIXES and x.suffix.lower() != ".txt"]
    if files:
        return files
    if any(x.suffix.lower() in PICKLES for x in visible):
        raise InputError(f"task.kwargs.motion={motion} holds only pickles, and {NO_PICKLES}")
    raise InputError(f"task.kwargs.motion={motion} holds no .csv, .tsv or .npz file.")


def require_within_limits(frames: int = 0, size: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"it has {size / 2**20:,.0f} MiB, over the {MAX_BYTES // 2**20} allowed. Cut the file."
        )
    if frames > MAX_FRAMES:
        raise InputError(f"it has over {MAX_FRAMES:,} frames, which is the limit. Cut the file.")
