"""A student copies a teacher's actions in the states that it reaches itself (Ross et al. 2011)."""

from __future__ import annotations

from typing import Any, NamedTuple, Optional

from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import ActorCritic, Loss, saturation
from pql_hydra.core.model import Model
from pql_hydra.core.on_policy import MemorySettings, OnPolicyAlgorithm, Rollout, valid_mean
from pql_hydra.core.parts import POLICY
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.heads import ActionHead
from pql_hydra.networks.recurrent import policy_of
from pql_hydra.settings import real


class DistillSettings(MemorySettings):
    teacher: Optional[str] = None
    exploration: Annotated[float, real(0, 10)] = 0.0


class Samples(NamedTuple):
    obs: Tensor  # the policy's columns only
    label: Tensor  # the teacher's action
    valid: Tensor
    state: Tensor  # these two are for memory
    goes_on: Tensor


class DistillAlgorithm(OnPolicyAlgorithm):
    Settings = DistillSettings
    learner_roles = (POLICY,)

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> ActorCritic:
        head = ActionHead(cfg.actor_hidden[-1], spec.action_dim, cfg.quiet_start)
        return ActorCritic(spec, policy_of(spec.obs_dim, head, cfg), critic=Model())

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return (self.model.policy(obs) + self.settings.exploration * noise).clamp(-1, 1)

    def samples(self, rollout: Rollout) -> Samples:
        seen = self.model.spec.policy_obs(rollout.obs)
        valid = rollout.valid[..., None].float()
        return Samples(seen, rollout.label, valid, **self.memory_columns(rollout))

    def policy_loss(self, batch: Any, *draws: Tensor) -> Loss:
        action = self.model.policy(self.policy_inputs(batch))
        loss = valid_mean((action - batch.label).square().mean(1, keepdim=True), batch.valid)
        return loss, {"policy/loss": loss, "policy/action_saturation": saturation(action)}

    def schedule(self, value_updates: int) -> None:
        self.policy_optimizer.scale_lr(
            self._scheduled_share(value_updates) * self._fine_tuning_share(value_updates)
        )

    def scheduled(self) -> dict[str, float]:
        return {"policy/lr": float(self.policy_optimizer.lr)}
