"""The keys of `task.kwargs` that say what the motion is."""

from __future__ import annotations

from typing import List, Optional

from pydantic import BeforeValidator
from typing_extensions import Annotated

from pql_hydra.settings import Settings, listed, one_of, real


class MotionKeys(Settings):
    motion: Optional[str] = None
    fps: Optional[Annotated[float, real(1, 10_000)]] = None
    start_time: Annotated[float, real(0, 1e6)] = 0.0
    end_time: Optional[Annotated[float, real(0, 1e6, above=True)]] = None
    motion_joints: Annotated[Optional[List[str]], BeforeValidator(listed)] = None
    quaternion: Optional[Annotated[str, one_of("xyzw", "wxyz")]] = None
    height_offset: Annotated[float, real(-100, 100)] = 0.0
