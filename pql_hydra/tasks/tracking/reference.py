"""Where each environment is in the clips, and the state that they ask for there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.tracking.track import Track

CLEARANCE = 0.0005  # metres. With none, rounding would decide whether a foot starts in contact


class Reference(TermState):
    """The clips lie end to end in tables, with a row for each control step."""

    name, state_names = "reference", ("frame", "first_frame", "drawn_frame")

    def __init__(self, task: Track, settings: Mapping[str, Any]) -> None:
        motions, servos = task.motions, task.robot.servos

        def table(name: str) -> Tensor:
            return task.tensor(np.concatenate([getattr(motion, name) for motion in motions]))

        self.qpos, self.qvel, self.bodies = table("qpos"), table("qvel"), table("bodies")
        self.angles = self.qpos[:, servos.angle_at]
        self.speeds = self.qvel[:, task.physics.model.jnt_dofadr[servos.joints].tolist()]
        #: How far to raise the robot at a start, so that no foot is in the ground.
        self.lift = (CLEARANCE - table("soles").amin(1)).clamp(min=0)
        lengths = torch.tensor([len(motion.qpos) for motion in motions], device=task.device)
        self.clip_starts = lengths.cumsum(0) - lengths
        #: For each row, the first and the last row of its clip.
        self.clip_start = self.clip_starts.repeat_interleave(lengths)
        self.clip_end = (self.clip_starts + lengths - 1).repeat_interleave(lengths)

        self.frame = torch.zeros(task.num_envs, dtype=torch.int64, device=task.device)
        self.first_frame = torch.zeros_like(self.frame)  # of this episode
        self.drawn_frame = torch.zeros_like(self.frame)  # for an episode that starts now

    def ahead(self, steps: int) -> Tensor:
        """[N]: the row so many steps on, or the clip's last."""
        return torch.minimum(self.frame + steps, self.clip_end[self.frame])

    @property
    def at_end(self) -> Tensor:
        return self.frame == self.clip_end[self.frame]

    def update(self, task: Track) -> None:
        self.frame = self.ahead(1)

    def clear(self, task: Track, mask: Tensor) -> None:
        self.frame = torch.where(mask, self.drawn_frame, self.frame)
        self.first_frame = torch.where(mask, self.drawn_frame, self.first_frame)
