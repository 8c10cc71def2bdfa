"""Replaces every second row of a batch by its mirror image."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pql_hydra.runtime.transform import BatchTransform, replaced
from pql_hydra.symmetry.mirror import Mirror, has_moved

# The fields of replay's batches, and of PPO's and distillation's samples, that have an image.
OBSERVATIONS, ACTIONS = ("obs", "next_obs"), ("action", "mean", "label")


class MirrorHalf(BatchTransform):
    """The rows are in random order already, so this draws nothing.

    A mirrored row of PPO's keeps its log-probability, which is that of the mirrored action under
    the mirror image of the policy that acted (Mittal et al. 2024).
    """

    obs_partners: Tensor
    obs_signs: Tensor
    action_partners: Tensor
    action_signs: Tensor
    is_constant: Tensor
    constants: Tensor

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        self.register_buffer("obs_partners", torch.tensor(mirror.obs.partners))
        self.register_buffer("obs_signs", torch.tensor(mirror.obs.signs))
        self.register_buffer("action_partners", torch.tensor(mirror.action.partners))
        self.register_buffer("action_signs", torch.tensor(mirror.action.signs))
        columns, constants = range(len(mirror.obs.partners)), mirror.constants
        self.has_constants = bool(constants)
        self.register_buffer("is_constant", torch.tensor([i in constants for i in columns]))
        self.register_buffer("constants", torch.tensor([constants.get(i, 0.0) for i in columns]))

    def forward(self, batch: Any, *draws: Tensor) -> Any:
        chosen = torch.arange(len(batch.obs), device=batch.obs.device)[:, None] % 2 == 1
        images = {}
        for name, value in zip(type(batch)._fields, batch):
            if name in OBSERVATIONS:
                width = value.shape[1]  # a student's rows have only the policy's columns
                images[name] = value[:, self.obs_partners[:width]] * self.obs_signs[:width]
                if self.has_constants:
                    chosen = chosen & self._has_known_image(value)
            elif name in ACTIONS:
                images[name] = value[:, self.action_partners] * self.action_signs
            elif name == "log_std":
                images[name] = value[:, self.action_partners]
            elif name == "visited":
                images[name] = torch.zeros_like(value)
        mixed = {name: torch.where(chosen, x, getattr(batch, name)) for name, x in images.items()}
        return replaced(batch, **mixed)

    def _has_known_image(self, obs: Tensor) -> Tensor:
        """[B, 1]: every column that was constant in the check still has that value."""
        width = obs.shape[1]
        return ~(has_moved(obs, self.constants[:width]) & self.is_constant[:width]).any(
            1, keepdim=True
        )
