"""Batches of unit quaternions, in MuJoCo's order: w, x, y, z."""

from __future__ import annotations

import torch
from torch import Tensor


def product(a: Tensor, b: Tensor) -> Tensor:
    """The rotation `b`, and then `a`."""
    a, b = torch.broadcast_tensors(a, b)
    w = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdim=True)
    axis = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:]
    return torch.cat([w, axis + torch.linalg.cross(a[..., 1:], b[..., 1:])], -1)


def inverse(quat: Tensor) -> Tensor:
    return torch.cat([quat[..., :1], -quat[..., 1:]], -1)


def rotated(quat: Tensor, vector: Tensor) -> Tensor:
    axis, vector = torch.broadcast_tensors(quat[..., 1:], vector)
    twist = 2 * torch.linalg.cross(axis, vector)
    return vector + quat[..., :1] * twist + torch.linalg.cross(axis, twist)


def about(axis: int, angle: Tensor) -> Tensor:
    """A rotation by each `angle` about x, y or z."""
    parts = [(angle / 2).cos(), *[torch.zeros_like(angle)] * 3]
    parts[1 + axis] = (angle / 2).sin()
    return torch.stack(parts, -1)


def w_last(quat: Tensor) -> Tensor:
    """In Isaac Gym's order."""
    return torch.cat([quat[..., 1:], quat[..., :1]], -1)
