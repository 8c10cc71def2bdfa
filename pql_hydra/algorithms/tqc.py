"""Truncated Quantile Critics (Kuznetsov et al. 2020): SAC with distributional critics."""

from __future__ import annotations

from typing import Any, Callable, Literal, Union

import torch
from pydantic import model_validator
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.algorithms.quantiles import batch_last_loss
from pql_hydra.algorithms.sac import EntropySettings, SACAlgorithm
from pql_hydra.core.algorithm import Loss, Metrics
from pql_hydra.core.batch import Batch, value_metrics
from pql_hydra.core.parts import VALUE
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.actor_critic import MLPTQCModel
from pql_hydra.settings import real, whole_number


class TQCSettings(EntropySettings):
    num_quantiles: Annotated[int, whole_number(1, 1024)] = 25
    top_quantiles_to_drop_per_net: Annotated[int, whole_number(0, 1023)] = 2
    huber_threshold: Annotated[
        Union[Literal["auto"], float], real(0, above=True, also=("auto",))
    ] = 1.0

    @model_validator(mode="after")
    def _keeps_a_quantile(self) -> TQCSettings:
        if self.top_quantiles_to_drop_per_net >= self.num_quantiles:
            raise ValueError(
                f"algo.top_quantiles_to_drop_per_net={self.top_quantiles_to_drop_per_net} drops "
                f"every quantile: must be below algo.num_quantiles={self.num_quantiles}."
            )
        return self


def tqc_loss(
    quantiles: Tensor,
    target_atoms: Tensor,
    top_quantiles_to_drop_per_net: int,
    huber_threshold: float | Literal["auto"] = 1.0,
    shared: Callable[[Tensor], Tensor] | None = None,
) -> Metrics:
    """The critic loss against the pooled, truncated targets (equations 11 to 14).

    Both tensors are [B, num_critics, num_quantiles], and `target_atoms` already holds reward and
    discount: an increasing map, so truncating after it keeps the same atoms.

    The paper's threshold is 1. Beside returns of 50, that gives a fall no more gradient than any
    other miss, so `auto` takes half of the targets' mean size. `shared` makes that the mean
    over all processes.
    """
    _, critics, count = target_atoms.shape
    keep = critics * (count - top_quantiles_to_drop_per_net)
    atoms = target_atoms.detach().permute(1, 2, 0).flatten(0, 1)
    threshold = 0.5 * atoms.abs().mean() if huber_threshold == "auto" else huber_threshold
    if shared is not None and isinstance(threshold, Tensor):
        threshold = shared(threshold)
    loss, target = batch_last_loss(quantiles.permute(1, 2, 0), atoms, keep, threshold)
    return value_metrics(loss, quantiles, target)


class TQCAlgorithm(SACAlgorithm):
    Settings = TQCSettings
    model: MLPTQCModel

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> MLPTQCModel:
        return MLPTQCModel.from_settings(spec, cfg, cfg.num_quantiles)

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
            self.settings.huber_threshold,
            lambda own: self.mean_over_processes(VALUE, own),
        )
        return metrics["value/loss"], metrics

    def action_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """The mean of all atoms, untruncated (equation 15)."""
        return self.model.critic(obs, action).mean((0, 2))
