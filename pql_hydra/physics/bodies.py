"""The pose and velocity of every body, from the fields that both engines work out."""

from __future__ import annotations

from typing import Any, Mapping

import torch
from torch import Tensor

FIELDS = ("xpos", "xquat", "cvel", "subtree_com")


class Bodies:
    """[N, nbody, ...] tensors in the world's frame, by each body's number in the model. They are
    updated in place, and as `sensordata` is, they are one substep behind `qpos`."""

    def __init__(self, model: Any, fields: Mapping[str, Tensor]) -> None:
        """`fields` are views of the engine's own arrays."""
        self._fields, like = fields, fields["xpos"]
        self._roots = torch.tensor(model.body_rootid, dtype=torch.int64, device=like.device)
        self.state = like.new_zeros(*like.shape[:2], 13, dtype=torch.float32)
        self.position, self.quaternion = self.state[..., :3], self.state[..., 3:7]  # w first
        self.velocity = self.state[..., 7:10]  # of the body's origin
        self.angular_velocity = self.state[..., 10:]

    def refresh(self, mask: Tensor | None = None) -> None:
        """For the environments in `mask`, or for all."""
        position, quaternion, motion, centres = (self._fields[name] for name in FIELDS)
        # MuJoCo gives each velocity at the centre of mass of the body's tree.
        angular, arm = motion[..., :3], position - centres[:, self._roots]
        velocity = motion[..., 3:] + torch.linalg.cross(angular, arm)
        fresh = torch.cat([position, quaternion, velocity, angular], -1).float()
        if mask is not None:
            fresh = torch.where(mask[:, None, None], fresh, self.state)
        self.state.copy_(fresh)
