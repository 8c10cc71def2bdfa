"""Proximal Policy Optimization (Schulman et al. 2017), with generalised advantage estimation."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Optional

import torch
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.core.algorithm import ActorCritic, CriticSettings, Loss, optimizer_of, saturation
from pql_hydra.core.batch import value_metrics
from pql_hydra.core.model import StatefulPolicy
from pql_hydra.core.on_policy import MemorySettings, OnPolicyAlgorithm, Rollout, valid_mean
from pql_hydra.core.parts import VALUE
from pql_hydra.core.spec import EnvSpec
from pql_hydra.networks.actor_critic import Critics
from pql_hydra.networks.bodies import critic_bodies
from pql_hydra.networks.heads import ClippedGaussianHead, ValueHead
from pql_hydra.networks.recurrent import memory_width, policy_of
from pql_hydra.settings import real

LEARNING_RATE_RANGE = (1e-5, 1e-2)
# A change to a recurrent cell compounds over an episode, which one rollout's divergence misses.
HIGHEST_RATE_WITH_MEMORY = 1e-3
LEAST_LOG_STD = -5.0


class PPOSettings(MemorySettings, CriticSettings):
    gae_lambda: Annotated[float, real(0, 1)] = 0.95
    clip_range: Annotated[float, real(0, 10, above=True)] = 0.2
    target_kl: Annotated[Optional[float], real(0, 10, above=True, also=(None,))] = None
    entropy_coef: Annotated[float, real(0, 100)] = 0.0
    bounds_coef: Annotated[float, real(0, 100)] = 0.0
    initial_std: Annotated[float, real(0.01, 10)] = 1.0


class Samples(NamedTuple):
    obs: Tensor
    action: Tensor
    mean: Tensor  # this and the next two are of the policy that acted
    log_std: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor
    valid: Tensor
    visited: Tensor  # as `valid`, but 0 in a mirrored row, whose state the policy never saw
    memory: Tensor  # what the policy remembered, which the critic sees too
    state: Tensor  # these two are for remembering again
    goes_on: Tensor


def advantages(
    rollout: Rollout, values: Tensor, next_values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """[T, N]. A time-out bootstraps from its true last observation."""
    errors = rollout.reward + gamma * ~rollout.terminated * next_values - values
    result = errors * rollout.valid
    carry = gamma * gae_lambda * rollout.goes_on()
    for step in reversed(range(len(result) - 1)):
        result[step] += carry[step] * result[step + 1]
    return result


def log_density(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    terms = 0.5 * ((action - mean) * (-log_std).exp()).square() + log_std
    return -(terms + 0.5 * math.log(2 * math.pi)).sum(-1, keepdim=True)


class PPOAlgorithm(OnPolicyAlgorithm):
    Settings = PPOSettings
    model: Any
    divergence: Tensor  # from the policy that acted, at the latest update

    def __init__(self, model: ActorCritic, settings: Any = None) -> None:
        super().__init__(model, settings)
        cfg = self.settings
        self.critic_optimizer = optimizer_of(model.critic, cfg.critic_lr, cfg, plain_head=True)
        self.register_buffer("divergence", torch.zeros(()))

    @classmethod
    def build_model(cls, spec: EnvSpec, cfg: Any) -> ActorCritic:
        head = ClippedGaussianHead(
            cfg.actor_hidden[-1], spec.action_dim, cfg.quiet_start, cfg.initial_std
        )
        policy, inputs = policy_of(spec.obs_dim, head, cfg), spec.critic_dim + memory_width(cfg)
        critic = Critics(
            critic_bodies(cfg.body, 1, inputs, cfg.critic_hidden, cfg.activation, cfg.layer_norm),
            ValueHead(1, cfg.critic_hidden[-1], 1, cfg.quiet_start),
        )
        return ActorCritic(spec, policy, critic)

    def distribution(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """In float32: with a small standard deviation, bfloat16's rounding would pass for a
        change of policy."""
        with torch.autocast("cuda" if obs.is_cuda else "cpu", enabled=False):
            mean = self.model.policy.outputs(obs)
        return mean, self.model.policy.head.log_std.clamp(min=LEAST_LOG_STD).expand_as(mean)

    def value(self, obs: Tensor, memory: Tensor | None = None) -> Tensor:
        """[B, 1]."""
        return self.model.critic(obs, obs[:, :0] if memory is None else memory)[0]

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        mean, log_std = self.distribution(obs)
        return mean + log_std.exp() * noise

    def sample(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        return super().sample(obs, noise).clamp(-1, 1)

    def samples(self, rollout: Rollout) -> Samples:
        cfg, valid = self.settings, rollout.valid[..., None].float()
        inputs, memory, next_memory = self._remembered(rollout)
        values, next_values = (
            self.value(obs.flatten(0, 1), remembered.flatten(0, 1)).view_as(rollout.reward)
            for obs, remembered in ((rollout.obs, memory), (rollout.next_obs, next_memory))
        )
        advantage = advantages(rollout, values, next_values, cfg.gamma, cfg.gae_lambda)[..., None]
        count = self.sum_over_processes(valid.sum())
        total = self.sum_over_processes((advantage * valid).sum())
        centred = advantage - total / count.clamp(min=1)
        squares = self.sum_over_processes((centred.square() * valid).sum())
        std = (squares / (count - 1).clamp(min=1)).sqrt()
        mean, log_std = self.distribution(inputs)
        return Samples(
            obs=rollout.obs,
            action=rollout.action,
            mean=mean,
            log_std=log_std,
            log_prob=log_density(rollout.action, mean, log_std),
            advantage=centred / (std + 1e-8),
            target=advantage + values[..., None],
            valid=valid,
            visited=valid,
            memory=memory,
            **self.memory_columns(rollout),
        )

    def _remembered(self, rollout: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        """The policy's inputs, and its memory's output at `obs` and at `next_obs`. A value that
        lacked the memory would be wrong for a policy that acts on it."""
        policy, spec = self.model.policy, self.model.spec
        if not isinstance(policy, StatefulPolicy):
            return rollout.obs, rollout.obs[..., :0], rollout.obs[..., :0]
        goes_on = rollout.goes_on()[..., None]
        inputs, states = policy.unroll(spec.policy_obs(rollout.obs), rollout.state, goes_on)
        next_obs = spec.policy_obs(rollout.next_obs).flatten(0, 1)
        next_inputs = policy.remember(next_obs, states.flatten(0, 1))[0].view_as(inputs)
        return inputs, inputs[..., spec.obs_dim :], next_inputs[..., spec.obs_dim :]

    def value_loss(self, batch: Any, *draws: Tensor) -> Loss:
        values = self.value(batch.obs, batch.memory)
        loss = valid_mean((values - batch.target).square(), batch.valid)
        return loss, value_metrics(loss, values, batch.target)

    def value_step(self, loss: Tensor) -> None:
        params = list(self.model.critic.parameters())
        self.critic_optimizer.step(params, self.reduced_gradients(VALUE, loss, params))

    def policy_loss(self, batch: Any, *draws: Tensor) -> Loss:
        old, cfg = batch, self.settings
        mean, log_std = self.distribution(self.policy_inputs(old))
        ratio = (log_density(old.action, mean, log_std) - old.log_prob).clamp(max=20).exp()
        clipped = ratio.clamp(1 - cfg.clip_range, 1 + cfg.clip_range)
        gain = torch.minimum(ratio * old.advantage, clipped * old.advantage)
        surrogate = -valid_mean(gain, old.valid)
        entropy = (log_std[0] + 0.5 * math.log(2 * math.pi * math.e)).sum()
        # Far beyond a bound every draw gives the same action, and nothing would bring it back.
        beyond = (mean.abs() - 1.1).clamp(min=0).square().sum(1, keepdim=True)
        with torch.no_grad():
            squares = (2 * old.log_std).exp() + (old.mean - mean).square()
            terms = log_std - old.log_std + 0.5 * squares * (-2 * log_std).exp() - 0.5
            divergence = valid_mean(terms.sum(1, keepdim=True), old.visited)
            self.divergence.copy_(divergence)
        penalty = cfg.bounds_coef * valid_mean(beyond, old.valid) - cfg.entropy_coef * entropy
        return surrogate + penalty, {
            "policy/loss": surrogate,
            "policy/entropy": entropy,
            "policy/kl": divergence,
            "policy/clipped_share": (ratio != clipped).float().mean(),
            "policy/action_saturation": saturation(old.action),
        }

    def schedule(self, value_updates: int) -> None:
        """After each rollout. With `target_kl`, it is the target that falls, and the
        policy's learning rate moves to meet it."""
        scale, target = self._scheduled_share(value_updates), self.settings.target_kl
        total, count = self.sum_over_processes(
            torch.stack([self.divergence, torch.ones_like(self.divergence)])
        )
        self.divergence.copy_(total / count)
        self.critic_optimizer.scale_lr(scale)
        if target is None:
            self.policy_optimizer.scale_lr(scale * self._fine_tuning_share(value_updates))
        elif value_updates:
            lr = self.policy_optimizer.lr
            factor = (scale * target / self.divergence.clamp(min=1e-12)) ** 0.25
            lowest, highest = LEARNING_RATE_RANGE
            if self.settings.memory != "none":
                highest = max(HIGHEST_RATE_WITH_MEMORY, self.settings.actor_lr)
            lr.copy_((lr * factor.clamp(0.5, 1.25)).clamp(lowest, highest))

    def start_gently(self) -> None:
        self.policy_optimizer.lr.fill_(LEARNING_RATE_RANGE[0])

    def scheduled(self) -> dict[str, float]:
        return {**super().scheduled(), "policy/lr": float(self.policy_optimizer.lr)}
