"""The policy that `algo.memory` asks for."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from pql_hydra.core.agent import Agent
from pql_hydra.core.model import StatefulPolicy
from pql_hydra.core.on_policy import MemorySettings
from pql_hydra.errors import InputError
from pql_hydra.networks.actor_critic import Policy
from pql_hydra.networks.bodies import policy_body
from pql_hydra.networks.heads import ActionHead

LONGEST_MEMORY = 100  # steps over which the slowest units forget, before training


class RecurrentPolicy(Policy, StatefulPolicy):
    """The body sees the observation, followed by the output of one recurrent cell.
    An LSTM's state is that output, and then its cell state."""

    def __init__(
        self, cell: nn.GRUCell | nn.LSTMCell, body: nn.Sequential, head: ActionHead
    ) -> None:
        super().__init__(cell.input_size + cell.hidden_size, body, head)
        self.cell, self._is_lstm = cell, isinstance(cell, nn.LSTMCell)
        self.state_size = cell.hidden_size * (2 if self._is_lstm else 1)
        _spread_time_scales(cell)

    def remember(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """In float32, as bfloat16 would round away the small changes of a slow unit."""
        with torch.autocast("cuda" if obs.is_cuda else "cpu", enabled=False):
            if self._is_lstm:
                output, cell_state = self.cell(obs, state.chunk(2, 1))
                state = torch.cat([output, cell_state], 1)
            else:
                output = state = self.cell(obs, state)
        return torch.cat([obs, output], 1), state


def memory_width(cfg: Any) -> int:
    """What the cell adds to the body's inputs."""
    return 0 if cfg.memory == "none" else cfg.memory_size


def policy_of(obs_dim: int, head: ActionHead, cfg: Any) -> Policy:
    """The policy that the `algo.*` keys in `cfg` describe."""
    body = policy_body(cfg.body, obs_dim + memory_width(cfg), cfg.actor_hidden, cfg.activation)
    if cfg.memory == "none":
        return Policy(obs_dim, body, head)
    cell = nn.LSTMCell if cfg.memory == "lstm" else nn.GRUCell
    return RecurrentPolicy(cell(obs_dim, cfg.memory_size), body, head)


def require_memory_cell(agent: Agent) -> None:
    """Refuse a key that an algorithm of the user's own would ignore."""
    settings = agent.algorithm.settings
    if isinstance(settings, MemorySettings) and settings.memory != "none" and not agent.state_size:
        raise InputError(f"algo.memory={settings.memory}: this algorithm's build_model ignores it.")


@torch.no_grad()
def _spread_time_scales(cell: nn.GRUCell | nn.LSTMCell) -> None:
    """Starts the gates at time scales from 2 steps to LONGEST_MEMORY (Tallec and Ollivier 2018).
    Gradients stop at a rollout's start, so they can only strengthen what already lasts longer."""
    bias = torch.linspace(0, 1, cell.hidden_size) * torch.tensor(LONGEST_MEMORY - 1.0).log()
    first_gate, keeping_gate = cell.bias_hh.split(cell.hidden_size)[:2]
    keeping_gate.copy_(bias)
    if isinstance(cell, nn.LSTMCell):
        first_gate.copy_(-bias)  # its input gate
