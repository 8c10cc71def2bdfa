"""The layout of a replay row. One transition is contiguous, so sampling is one gather."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.batch import Batch
from pql_hydra.core.spec import EnvSpec


def row_width(spec: EnvSpec) -> int:
    return 2 * spec.critic_dim + spec.action_dim + 2


def replay_bytes(spec: EnvSpec, capacity: int) -> int:
    return 4 * row_width(spec) * capacity


def pack(batch: Batch) -> Tensor:
    obs, action, reward, discount, next_obs = batch
    return torch.cat([obs, action, reward[:, None], discount[:, None], next_obs], 1)


def unpack(rows: Tensor, spec: EnvSpec) -> Batch:
    sizes = [spec.critic_dim, spec.action_dim, 1, 1, spec.critic_dim]
    obs, action, reward, discount, next_obs = rows.split(sizes, 1)
    return Batch(obs, action, reward[:, 0], discount[:, 0], next_obs)
