"""Stretches of consecutive one-step rows, which become n-step transitions as they are sampled."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.buffers.ring import unpack
from pql_hydra.core.batch import Batch
from pql_hydra.core.spec import EnvSpec


def offsets(remaining: Tensor, n_step: int) -> Tensor:
    """[n_step, B]: how far each step of a stretch is from its first. `remaining` [B] counts the
    steps that follow the first in its episode. Past them, a stretch repeats its last step."""
    return torch.minimum(torch.arange(n_step, device=remaining.device)[:, None], remaining)


def split(rows: Tensor, spec: EnvSpec) -> list[Batch]:
    """The steps of `rows` [n_step, B, width]. A step's discount is 0 if it terminates, or 1."""
    return [unpack(step, spec) for step in rows.unbind(0)]


def fold(steps: list[Batch], remaining: Tensor, gamma: Tensor) -> Batch:
    """The transitions that `NStepWindows` makes of the same steps."""
    reward, discount = steps[0].reward, gamma * steps[0].discount
    for index, step in enumerate(steps[1:], 1):
        is_inside = remaining >= index
        reward = reward + torch.where(is_inside, discount * step.reward, 0.0)
        discount = torch.where(is_inside, discount * gamma * step.discount, discount)
    return Batch(steps[0].obs, steps[0].action, reward, discount, steps[-1].next_obs)
