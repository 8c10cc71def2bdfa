"""Records a checkpoint's policy, in a process of its own.

MuJoCo picks its OpenGL backend when it is imported, and a broken driver can crash the process.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Mapping

from pql_hydra.core.errors import InputError, TrainingError
from pql_hydra.core.imports import child_environment, require

SUFFIXES = (".mp4", ".gif")


def check_recordable(out: Path, checkpoint: Mapping[str, Any]) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"video={out}: must end in {' or '.join(SUFFIXES)}.")
    if checkpoint.get("config", {}).get("sim", {}).get("name") == "isaacgym":
        raise InputError(
            f"video={out}: Isaac Gym runs without graphics here, so it cannot be filmed."
        )
    require("imageio_ffmpeg", "video")


class Recording:
    def __init__(self, checkpoint: Path, out: Path, seed: int) -> None:
        self.out = out
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `wait`)
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.viewer.video", str(checkpoint), str(out), str(seed)],
            env=child_environment(),
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
        )

    def done(self) -> bool:
        return self._process.poll() is not None

    def wait(self) -> str | None:
        """What went wrong, if anything."""
        status = self._process.wait()
        with self._errors:
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").strip().splitlines()
        if status == 0:
            return None
        return f"Could not record {self.out}: " + (
            lines[-1].replace("error: ", "") if lines else str(status)
        )

    def cancel(self) -> None:
        self._process.kill()
        self.wait()


def record_video(checkpoint: Path, out: Path, seed: int) -> None:
    if problem := Recording(checkpoint, out, seed).wait():
        raise TrainingError(problem)


def choose_gl_backend() -> None:
    """Set MUJOCO_GL to a backend that works with no display, unless the user has set it."""
    if "MUJOCO_GL" in os.environ or sys.platform != "linux":
        return
    probe = [sys.executable, "-c", "import mujoco; mujoco.GLContext(8, 8).make_current()"]
    for backend in ("egl", "osmesa", *(["glfw"] if os.environ.get("DISPLAY") else [])):
        if not subprocess.run(
            probe, env={**os.environ, "MUJOCO_GL": backend}, capture_output=True
        ).returncode:
            os.environ["MUJOCO_GL"] = backend
            return
    raise InputError("there is no OpenGL backend. On Debian or Ubuntu: apt install libosmesa6")
