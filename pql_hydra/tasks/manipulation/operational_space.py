"""Operational-space control of a chain of hinges, in torch, from the poses of its links."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from pql_hydra.tasks import rotations

STIFFNESS, POSTURE_STIFFNESS = 150.0, 10.0  # both critically damped
REGULARISER = 1e-3  # keeps the hand's inertia finite where the arm is singular


def inverted(matrix: Tensor) -> Tensor:
    """Of positive definite [N, n, n]. torch.linalg may wait for a GPU, and so not be captured."""
    size = matrix.shape[-1]
    eye = torch.eye(size, device=matrix.device)
    both = torch.cat([matrix, eye.expand_as(matrix)], 2)
    for k in range(size):
        row = both[:, k] / both[:, k, k, None]
        both = both - (both[:, :, k] - eye[k])[:, :, None] * row[:, None]
    return both[:, :, size:]


class Arm:
    """Link i rotates on hinge i, about its own z axis and through its own origin."""

    def __init__(self, model: Any, joints: int, tensor: Callable[[Any], Tensor]) -> None:
        links = model.jnt_bodyid[:joints]
        masses = model.body_mass[links].copy()
        masses[-1] = model.body_subtreemass[links[-1]]  # the fingers count as part of the hand
        self.masses, self.inertias = tensor(masses), tensor(model.body_inertia[links])
        self.centres, self.principal = (
            tensor(model.body_ipos[links]),
            tensor(model.body_iquat[links]),
        )
        self.armature = tensor(model.dof_armature[:joints]).diag()
        self.moves = torch.ones_like(self.armature).tril()[..., None]  # [link, hinge]
        self.z = tensor([0.0, 0.0, 1.0])

    def dynamics(
        self, origins: Tensor, quaternions: Tensor, point: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mass matrix, and the [N, 6, hinges] Jacobian of `point` on the last link."""
        axes = rotations.rotated(quaternions, self.z)
        centres = origins + rotations.rotated(quaternions, self.centres)
        levers = centres[:, :, None] - origins[:, None]
        linear = self.moves * torch.linalg.cross(axes[:, None].expand_as(levers), levers)
        frames = rotations.inverse(rotations.product(quaternions, self.principal))
        angular = self.moves * rotations.rotated(frames[:, :, None], axes[:, None])
        weighted = [
            linear * self.masses.sqrt()[:, None, None],
            angular * self.inertias.sqrt()[:, None],
        ]
        root = torch.cat(weighted, 3).transpose(1, 2).flatten(2)
        jacobian = torch.cat([torch.linalg.cross(axes, point[:, None] - origins), axes], 2)
        return root @ root.mT + self.armature, jacobian.mT


def torques(
    mass: Tensor, jacobian: Tensor, move: Tensor, twist: Tensor, to_rest: Tensor, speeds: Tensor
) -> Tensor:
    """Pull the hand by `move`, [N, 6], and the joints `to_rest` where that leaves the hand be."""
    eye = torch.eye(6, device=mass.device)
    hand_mass = inverted(jacobian @ inverted(mass) @ jacobian.mT + REGULARISER * eye)
    wanted = STIFFNESS * move - 2 * math.sqrt(STIFFNESS) * twist
    posture = (POSTURE_STIFFNESS * to_rest - 2 * math.sqrt(POSTURE_STIFFNESS) * speeds)[..., None]
    wrench = hand_mass @ (wanted[..., None] - jacobian @ posture)
    return (mass @ posture + jacobian.mT @ wrench)[..., 0]
