"""From `task.kwargs.motion` to a robot's states, at its control rate."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.motions import checks, joints
from pql_hydra.motions.clip import (
    MAX_FRAMES,
    NO_PICKLES,
    PICKLES,
    SUFFIXES,
    Clip,
    clip_files,
    require_within_limits,
)
from pql_hydra.motions.csv_file import read_csv
from pql_hydra.motions.keys import MotionKeys
from pql_hydra.motions.kinematics import Motion, motion_of, resampled
from pql_hydra.motions.npz_file import read_npz

DEFAULT_FPS = 30.0  # that of the retargeted LAFAN1 sets
SHORTEST = 0.2  # seconds


def load_motions(keys: MotionKeys, model: Any, dt: float) -> list[Motion]:
    """One for each clip. `model` is a prepared robot."""
    clips, steps = [], 0
    for file in clip_files(Path(str(keys.motion)).expanduser()):
        with _naming(file):
            clip = read_clip(file)
            times = _frame_times(clip, keys, dt)
        clips.append((file, clip, times))
        if (steps := steps + len(times) - 1) > MAX_FRAMES:
            raise _too_long(dt)
    rates = {clip.fps for _, clip, _ in clips}
    if keys.fps and all(x and not math.isclose(x, keys.fps, rel_tol=0.01) for x in rates):
        raise InputError(
            f"task.kwargs.fps={keys.fps:g} is for a clip that does not say, and {clips[0][0]} "
            f"says {clips[0][1].fps:g}."
        )
    longest = max(len(clip.angles) / _fps(clip, keys) for _, clip, _ in clips)
    if keys.end_time and keys.end_time > longest + SHORTEST:
        raise InputError(
            f"task.kwargs.end_time={keys.end_time:g} is in seconds, and {keys.motion} ends at "
            f"{longest:.4g} s. If that is too soon, check task.kwargs.fps."
        )
    motions = []
    for file, clip, times in clips:
        with _naming(file):
            motions.append(_fitted(file.name, clip, times, keys, model, dt))
    return motions


def digests_of(keys: MotionKeys) -> list[str]:
    files = clip_files(Path(str(keys.motion)).expanduser())
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def read_clip(file: Path) -> Clip:
    suffix = file.suffix.lower()
    if suffix in PICKLES:
        raise InputError(NO_PICKLES)
    if suffix not in SUFFIXES:
        raise InputError("it must be a .csv or an .npz file, of a motion retargeted to the robot.")
    try:
        require_within_limits(size=file.stat().st_size)
        return read_npz(file) if suffix == ".npz" else read_csv(file)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror or error}).") from None


@contextlib.contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The clip {file}: {error}") from None


def _too_long(dt: float) -> InputError:
    return InputError(
        f"task.kwargs.motion is over the limit of {MAX_FRAMES:,} control steps, which is "
        f"{MAX_FRAMES * dt:,.0f} s. Take a part, with task.kwargs.start_time and end_time."
    )


def _fps(clip: Clip, keys: MotionKeys) -> float:
    return clip.fps or keys.fps or DEFAULT_FPS


def _frame_times(clip: Clip, keys: MotionKeys, dt: float) -> np.ndarray:
    """Of each control step, in frames."""
    fps = _fps(clip, keys)
    length = (len(clip.angles) - 1) / fps
    end = min(length, keys.end_time or length)
    if end - keys.start_time < SHORTEST:
        raise InputError(
            f"it lasts {length:.4g} s at {fps:g} frames a second, so there is less than "
            f"{SHORTEST:g} s from task.kwargs.start_time={keys.start_time:g} to {end:.4g}."
        )
    steps = math.floor((end - keys.start_time) / dt + 1e-6)
    if steps > MAX_FRAMES:
        raise _too_long(dt)
    return (keys.start_time + dt * np.arange(steps + 1)) * fps


def _fitted(
    name: str, clip: Clip, times: np.ndarray, keys: MotionKeys, model: Any, dt: float
) -> Motion:
    clip = dataclasses.replace(clip, order=keys.quaternion or clip.order)
    columns = joints.columns_of(clip, model, keys.motion_joints)
    checks.check_root(clip, model)
    first = math.floor(times[0])
    used = slice(first, math.ceil(times[-1]) + 1)
    checks.check_jumps(clip.position[used], _fps(clip, keys), first)
    angles = clip.angles[used][:, list(columns.values())]
    qpos = np.tile(model.key_qpos[0], (len(angles), 1))
    origin = [*clip.position[first, :2], -keys.height_offset]
    qpos[:, :3] = clip.position[used] - origin
    qpos[:, 3:7] = checks.as_wxyz(clip.quaternion[used], clip.order)
    qpos[:, model.jnt_qposadr[list(columns)]] = joints.within_limits(
        angles, list(columns), model, first
    )
    motion = motion_of(name, model, resampled(qpos, times - first), dt)
    if not keys.quaternion:
        checks.check_order(clip, motion, model, dt)
    checks.check_bodies(clip, columns, model)
    checks.check_floor(motion, model, keys.height_offset)
    return motion
