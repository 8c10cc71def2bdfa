"""The keys of `task.kwargs` that say what the motion is."""

from __future__ import annotations

import logging
from typing import Any, Collection, List, Mapping, Optional

from pydantic import BeforeValidator
from typing_extensions import Annotated

from pql_hydra.settings import Settings, listed, one_of, real

log = logging.getLogger(__name__)
MOTION = "task.kwargs.motion"


class MotionKeys(Settings):
    motion: Optional[str] = None
    fps: Optional[Annotated[float, real(1, 10_000)]] = None
    start_time: Annotated[float, real(0, 1e6)] = 0.0
    end_time: Optional[Annotated[float, real(0, 1e6, above=True)]] = None
    motion_joints: Annotated[Optional[List[str]], BeforeValidator(listed)] = None
    quaternion: Optional[Annotated[str, one_of("xyzw", "wxyz")]] = None
    height_offset: Annotated[float, real(-100, 100)] = 0.0


def for_another_clip(task: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """A saved run's `task` node. If the `given` keys name another motion, it is without the times,
    rate and names that were meant for the run's own."""
    kwargs = task.get("kwargs", {})
    if MOTION not in given or not {"model", "motion"} <= kwargs.keys():
        return dict(task)
    stale = [x for x in kwargs if x in MotionKeys.model_fields and f"task.kwargs.{x}" not in given]
    if stale:
        keys = " ".join(f"task.kwargs.{key}={kwargs[key]}" for key in stale)
        log.warning("These were for the run's own clip, and apply only if given again: %s", keys)
    return {**task, "kwargs": {key: x for key, x in kwargs.items() if key not in stale}}
