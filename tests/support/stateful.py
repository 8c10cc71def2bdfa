"""A policy whose state counts the steps of an episode, and whose action shows that count."""

import torch

from pql_hydra import ActorCritic, Algorithm, Model
from pql_hydra.core.model import StatefulPolicy


class CountingPolicy(StatefulPolicy):
    state_size = 2  # the count, and the sum of the first observed column

    def __init__(self, actions):
        super().__init__()
        self.per_step = torch.nn.Parameter(torch.full((actions,), 1 / 16))

    def remember(self, obs, state):
        state = state + torch.cat([torch.ones_like(obs[:, :1]), obs[:, :1]], 1)
        return state, state

    def forward(self, features):
        return features[:, :1] * self.per_step


class Counting(Algorithm):
    """It only acts."""

    @classmethod
    def build_model(cls, spec, settings):
        critic = Model()
        critic.unused = torch.nn.Parameter(torch.zeros(1))
        return ActorCritic(spec, CountingPolicy(spec.action_dim), critic)

    def explore(self, obs, noise):
        return self.model.policy(obs) + 0 * noise
