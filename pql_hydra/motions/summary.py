"""What `doctor` says of a task's clips."""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import numpy as np

from pql_hydra.motions.kinematics import Motion, foot_slip
from pql_hydra.robot_models.layout import Layout

FASTEST = 3  # joints that are listed


def findings(motions: Sequence[Motion], model: Any, dt: float) -> Iterator[tuple[str, str]]:
    """Headings and their lines."""
    layout = Layout.of(model)
    joints = model.actuator_trnid[: layout.num_driven, 0]
    for motion in motions:
        steps, lowest = len(motion.qpos) - 1, motion.soles.min(1)
        path = np.linalg.norm(np.diff(motion.qpos[:, :2], axis=0), axis=1).sum()
        yield "clip", f"{motion.name}: {steps * dt:.1f} s, {steps:,} steps, covers {path:.1f} m"
        yield (
            "  feet",
            f"the lowest is {np.median(lowest):+.3f} m from the floor as a median, and from "
            f"{lowest.min():+.3f} to {lowest.max():+.3f}. The slowest slides at "
            f"{foot_slip(motion.feet, dt):.2f} m/s",
        )
        speeds, parts = abs(motion.qvel[:, model.jnt_dofadr[joints]]), []
        for index in np.argsort(-speeds.max(0))[:FASTEST]:
            speed, limit = speeds[:, index].max(), layout.speed_limits[index]
            text = f"{model.joint(joints[index]).name} {speed:.1f} rad/s"
            text += f" at {speeds[:, index].argmax() * dt:.1f} s"
            parts.append(f"{text}, over its limit of {limit:g}" if speed > limit else text)
        yield "  fastest", "; ".join(parts)
