"""A base that moves freely."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import MujocoTask


class FloatingBase:
    """Its frame is the world's when the robot is in its default pose: x forward, y left, z up."""

    def __init__(self, task: MujocoTask, joint: int, default_qpos: np.ndarray) -> None:
        self.physics = task.physics
        model = self.physics.model
        at, self._dof = int(model.jnt_qposadr[joint]), int(model.jnt_dofadr[joint])
        self._at = at
        self.default_pose = task.tensor(default_qpos[at : at + 7])  # position and quaternion
        self.down = task.tensor([0.0, 0.0, -1.0])

    @property
    def position(self) -> Tensor:
        """[N, 3], in the world's frame."""
        return self.physics.qpos[:, self._at : self._at + 3]

    @property
    def orientation(self) -> Tensor:
        """[N, 4]: the rotation from the default pose."""
        quaternion = self.physics.qpos[:, self._at + 3 : self._at + 7]
        return rotations.product(quaternion, rotations.inverse(self.default_pose[3:]))

    @property
    def velocity(self) -> Tensor:
        in_world = self.physics.qvel[:, self._dof : self._dof + 3]
        return rotations.rotated(rotations.inverse(self.orientation), in_world)

    @property
    def angular_velocity(self) -> Tensor:
        in_body = self.physics.qvel[:, self._dof + 3 : self._dof + 6]
        return rotations.rotated(self.default_pose[3:], in_body)

    @property
    def gravity(self) -> Tensor:
        """[N, 3]: its direction."""
        return rotations.rotated(rotations.inverse(self.orientation), self.down)

    @property
    def heading(self) -> Tensor:
        """[N]: the angle from the world's x axis to where the robot faces, in ±π."""
        w, x, y, z = self.orientation.unbind(1)
        return (2 * (w * z + x * y)).atan2(1 - 2 * (y * y + z * z))
