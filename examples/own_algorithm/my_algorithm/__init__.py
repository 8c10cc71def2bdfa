"""Randomized Ensembled Double Q-learning (Chen et al. 2021): SAC with many critics.

    PYTHONPATH=examples/own_algorithm python -m pql_hydra.train task=Pendulum \\
        --config-dir examples/own_algorithm/cfg algo=redq
"""

from __future__ import annotations

from typing import Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor

from pql_hydra import Batch, Loss, SACAlgorithm, SACSettings, value_metrics


class REDQSettings(SACSettings):
    subset_size: int = Field(2, ge=1)
    critic_head: Literal["scalar"] = "scalar"  # the loss below has no categorical form

    @model_validator(mode="after")
    def _subset_fits(self) -> REDQSettings:
        if self.subset_size > self.num_critics:
            raise ValueError("algo.subset_size must be at most algo.num_critics.")
        return self


class REDQ(SACAlgorithm):
    Settings = REDQSettings

    def value_draws(self, batch_size: int) -> list[tuple[int, ...]]:
        """SAC's noise, and then one number for each critic."""
        return [*super().value_draws(batch_size), (self.settings.num_critics,)]

    def value_loss(self, batch: Batch, noise: Tensor, critic_draws: Tensor) -> Loss:  # type: ignore[override]
        """Every critic learns one target: the minimum over a random subset of target critics."""
        with torch.no_grad():
            subset = critic_draws.argsort()[: self.settings.subset_size]
            action, log_prob = self.model.policy.sample(batch.next_obs, noise)
            next_q = self.target_critic(batch.next_obs, action)[subset].amin(0).squeeze(-1)
            target = batch.reward + batch.discount * (next_q - self.alpha() * log_prob)
        q = self.model.critic(batch.obs, batch.action).squeeze(-1)  # [critics, batch]
        loss = (q - target).square().mean(1).sum()
        return loss, value_metrics(loss, q, target)

    def action_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """The policy maximises the mean of all critics, where SAC's takes the minimum."""
        return self.model.critic(obs, action).mean(0).squeeze(-1)
