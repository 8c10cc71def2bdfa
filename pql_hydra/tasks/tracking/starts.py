"""Where in the clips an episode starts, and how exactly."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Mapping

import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks.state import TermState

if TYPE_CHECKING:
    from pql_hydra.tasks.tracking.track import Track

Share = Annotated[float, Field(ge=0, le=1, description="a share, not a percentage")]
Seconds = Annotated[float, Field(ge=0, le=100, description="in seconds")]
Noise = Annotated[float, Field(ge=0, le=10)]
BIN_SECONDS = 0.5
REMEMBERED_FAILURES = 1000


class FailureBins(TermState):
    """Counts recent failures in stretches of the clips, `lead` seconds before they happened. The
    `share` of training episodes start in proportion to them, and the others anywhere."""

    name, state_names = "failures", ("counts",)

    def __init__(self, task: Track, settings: Mapping[str, Any]) -> None:
        self._size, self._share = max(1, round(BIN_SECONDS / task.dt)), settings["share"]
        bins = math.ceil(len(task.reference.qpos) / self._size)
        self.counts = torch.zeros(bins, device=task.device)

    def __call__(self, task: Track, mask: Tensor, share: Share = 0.5, lead: Seconds = 1.0) -> None:
        reference, failed = task.reference, (mask & task.terminated).float()
        frame = torch.maximum(reference.frame - round(lead / task.dt), reference.first_frame)
        # Whole numbers, which a GPU adds up the same in any order.
        new = torch.zeros_like(self.counts).index_add_(0, frame // self._size, failed)
        self.counts = self.counts * torch.exp(-failed.sum() / REMEMBERED_FAILURES) + new

    def favoured(self, task: Track, frames: Tensor) -> Tensor:
        """`frames`, with a share of them drawn anew by the failures."""
        chance, place, within = task.uniform(0, 1, 3).unbind(1)
        totals = self.counts.cumsum(0)
        bins = torch.searchsorted(totals, place * totals[-1], right=True)
        drawn = ((bins + within) * self._size).long().clamp(max=len(task.reference.qpos) - 1)
        return torch.where((chance < self._share) & (totals[-1] > 0), drawn, frames)


def start_frames(task: Track) -> Tensor:
    """[N]. Evaluation starts each clip from its beginning, in equal shares."""
    reference, draws = task.reference, task.uniform(0, 1)
    if task.run_info.evaluating:
        count = len(reference.clip_starts)
        clips = torch.arange(task.num_envs, device=task.device) + (draws[0] * count).long()
        return reference.clip_starts[clips % count]
    frames = (draws * len(reference.qpos)).long().clamp(max=len(reference.qpos) - 1)
    if (failures := task.states.get(FailureBins.name)) is not None:
        frames = failures.favoured(task, frames)
    return torch.minimum(frames, reference.clip_end[frames] - 1)


def start_noise(task: Track, mask: Tensor, angle: Noise = 0.05, speed: Noise = 0.1) -> None:
    """Adds up to ±`angle` radians to each driven joint, unless the robot has linkages, and up to
    ±`speed` to the base's velocities, in m/s and rad/s."""
    servos, physics = task.robot.servos, task.physics
    physics.qvel[:, :6] += mask[:, None] * task.uniform(-speed, speed, 6)
    if task.robot.layout and not task.robot.layout.has_chains:
        angles = servos.angles
        moved = (angles + task.uniform(-angle, angle, servos.count)).clamp(servos.low, servos.high)
        physics.qpos.index_copy_(1, servos.angle_at, torch.where(mask[:, None], moved, angles))
