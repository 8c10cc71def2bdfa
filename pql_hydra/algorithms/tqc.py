"""Truncated Quantile Critics (Kuznetsov et al. 2020): SAC with distributional critics."""

from __future__ import annotations

from typing import Any

import torch
from pydantic import model_validator
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.algorithms.quantiles import truncated_quantile_loss
from pql_hydra.algorithms.sac import SACAlgorithm, SACSettings
from pql_hydra.core.algorithm import Loss, Metrics
from pql_hydra.core.batch import Batch
from pql_hydra.core.settings import whole
from pql_hydra.core.spec import EnvSpec
from pql_hydra.models.actor_critic import MLPTQCModel


class TQCSettings(SACSettings):
    num_quantiles: Annotated[int, whole(1, 1024)] = 25
    top_quantiles_to_drop_per_net: Annotated[int, whole(0, 1023)] = 2

    @model_validator(mode="after")
    def _keeps_a_quantile(self) -> TQCSettings:
        if self.top_quantiles_to_drop_per_net >= self.num_quantiles:
            raise ValueError(
                f"algo.top_quantiles_to_drop_per_net={self.top_quantiles_to_drop_per_net} drops "
                f"every quantile: must be below algo.num_quantiles={self.num_quantiles}."
            )
        return self


def tqc_loss(
    quantiles: Tensor, target_atoms: Tensor, top_quantiles_to_drop_per_net: int
) -> Metrics:
    """The critic loss against the pooled, truncated targets (equations 11 to 14).

    Both tensors are [B, num_critics, num_quantiles], and `target_atoms` already holds reward and
    discount: an increasing map, so truncating after it keeps the same atoms.
    """
    _, critics, count = target_atoms.shape
    keep = critics * (count - top_quantiles_to_drop_per_net)
    loss, target = truncated_quantile_loss(quantiles.transpose(0, 1), target_atoms.flatten(1), keep)
    return {"value/loss": loss, "value/q_mean": quantiles.mean(), "value/target_mean": target}


class TQCAlgorithm(SACAlgorithm):
    Settings = TQCSettings
    model: MLPTQCModel

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> MLPTQCModel:
        sizes = cfg.num_critics, cfg.num_quantiles
        return MLPTQCModel(spec, cfg.actor_hidden, cfg.critic_hidden, cfg.layer_norm, *sizes)

    def value_loss(self, batch: Batch, noise: Tensor) -> Loss:
        with torch.no_grad():
            action, log_prob = self.model.policy.sample(batch.next_obs, noise)
            atoms = self.target_critic(batch.next_obs, action)  # [critics, B, quantiles]
            soft = atoms - self.alpha() * log_prob[:, None]
            targets = batch.reward[:, None] + batch.discount[:, None] * soft
        metrics = tqc_loss(
            self.model.quantile_values(batch.obs, batch.action),
            targets.transpose(0, 1),
            self.settings.top_quantiles_to_drop_per_net,
        )
        return metrics["value/loss"], metrics

    def action_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """The mean of all atoms, untruncated (equation 15)."""
        return self.model.critic(obs, action).mean((0, 2))
