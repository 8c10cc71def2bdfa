"""What an algorithm learns from, and what it logs of that."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """B n-step transitions. The target is `reward + discount * value(next_obs)`."""

    obs: Tensor  # [B, critic_dim]
    action: Tensor  # [B, action_dim] in [-1, 1]
    reward: Tensor  # [B] the discounted sum over the window
    discount: Tensor  # [B] gamma ** (steps in the window), or 0 after a terminal
    next_obs: Tensor  # [B, critic_dim]


def value_metrics(loss: Tensor, values: Tensor, targets: Tensor) -> dict[str, Tensor]:
    return {"value/loss": loss, "value/q_mean": values.mean(), "value/target_mean": targets.mean()}
