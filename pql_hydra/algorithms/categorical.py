"""The loss of categorical critics (Bellemare et al. 2017), for SAC and TD3."""

from __future__ import annotations

from typing import Any, Literal, Union

import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import AlgorithmSettings, Loss
from pql_hydra.core.batch import Batch, value_metrics
from pql_hydra.settings import one_of, real, whole_number


class HeadSettings(AlgorithmSettings):
    critic_head: Annotated[str, one_of("scalar", "categorical")] = "scalar"
    num_atoms: Annotated[int, whole_number(3, 255)] = 51
    value_range: Annotated[Union[Literal["auto"], float], real(0, above=True, also=("auto",))] = (
        "auto"
    )

    @property
    def largest_value(self) -> float:
        """`auto` is the value of ten times the typical scaled reward, earned for ever."""
        if self.value_range != "auto":
            return self.value_range
        return 1 / min(max(1 - self.gamma, 0.001), 0.05)


def project(returns: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Shares each return's probability between its two neighbours in `support`, which may be
    unevenly spaced. The first two, and the result, are [atoms, B]."""
    if returns.is_cuda:  # where a scatter adds in any order, and a resume would not be exact
        return project_every_pair(returns, probabilities, support)
    returns = returns.clamp(support[0], support[-1]).contiguous()
    low = torch.bucketize(returns, support[1:-1].contiguous())
    upper = probabilities * (returns - support[low]) / support.diff()[low]
    target = torch.zeros_like(returns).scatter_add_(0, low, probabilities - upper)
    return target.scatter_add_(0, low + 1, upper)


def project_every_pair(returns: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """The same with no search or scatter, and many times the arithmetic."""
    gaps = support.diff()
    below, above = (torch.cat(x)[:, None, None] for x in ([gaps[:1], gaps], [gaps, gaps[-1:]]))
    distance = returns.clamp(support[0], support[-1]) - support[:, None, None]
    share = 1 - torch.maximum(distance * (1 / above), distance * (-1 / below))
    return (share.clamp(min=0) * probabilities).sum(1)


def categorical_loss(
    critic: Any, target_critic: Any, batch: Batch, next_action: Tensor, bonus: Tensor | float = 0.0
) -> Loss:
    """The cross-entropy to the target critic whose mean is lowest. `bonus` [B] is added to it."""
    support = critic.head.support
    with torch.no_grad():
        features = target_critic.features(batch.next_obs, next_action)
        members = target_critic.head.logits(features).mT.softmax(1)  # [critics, atoms, B]
        means = (members * support[:, None]).sum(1, keepdim=True)
        lowest = (means == means.amin(0)).float()
        chosen = (lowest * members).sum(0) / lowest.sum(0)
        returns = batch.reward + batch.discount * (support[:, None] + bonus)
        target = project(returns, chosen, support)
        clipped = (chosen * (returns.abs() > support[-1])).sum(0).mean()
    log_p = critic.head.logits(critic.features(batch.obs, batch.action)).mT.log_softmax(1)
    loss = -(target * log_p).sum((0, 1)).mean()
    values, targets = ((p * support[:, None]).sum(-2) for p in (log_p.detach().exp(), target))
    return loss, {**value_metrics(loss, values, targets), "value/clipped_share": clipped}
