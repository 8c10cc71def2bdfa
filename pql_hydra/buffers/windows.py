"""Turns single steps into n-step transitions."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.batch import Batch
from pql_hydra.core.env import Step
from pql_hydra.core.spec import EnvSpec


class NStepWindows:
    """Holds each environment's last n windows. Every step opens one and completes the oldest.

    A window stops growing at its episode's end, and is dropped if it takes in a step that is
    not valid. Nothing here depends on a tensor's value, so a GPU never waits for the host.
    """

    def __init__(
        self, spec: EnvSpec, num_envs: int, n_step: int, gamma: float, device: torch.device
    ) -> None:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(n_step, num_envs, *shape, dtype=dtype, device=device)

        self.n_step, self.gamma = n_step, torch.tensor(gamma, device=device)
        self.steps = torch.zeros(1, dtype=torch.int64, device=device)
        self.obs, self.next_obs = zeros(spec.critic_dim), zeros(spec.critic_dim)
        self.action = zeros(spec.action_dim)
        self.reward, self.discount = zeros(), zeros()
        self.growing, self.valid = zeros(dtype=torch.bool), zeros(dtype=torch.bool)

    def push(self, obs: Tensor, action: Tensor, step: Step) -> tuple[Batch, Tensor]:
        """The windows opened n - 1 steps ago, and which of them to keep."""
        new = self.steps % self.n_step
        self.obs.index_copy_(0, new, obs[None])
        self.action.index_copy_(0, new, action[None])
        opened = (torch.arange(self.n_step, device=new.device) == new)[:, None]
        self.reward.masked_fill_(opened, 0.0)
        self.discount.masked_fill_(opened, 1.0)
        self.growing |= opened
        self.valid |= opened

        growing = self.growing
        self.valid &= ~growing | step.valid
        self.reward += torch.where(growing, self.discount * step.reward, 0.0)
        self.discount *= torch.where(growing, self.gamma * ~step.terminated, 1.0)
        self.next_obs.copy_(torch.where(growing[..., None], step.next_obs, self.next_obs))
        growing &= step.valid & ~(step.terminated | step.truncated)

        self.steps += 1
        old = self.steps % self.n_step
        columns = self.obs, self.action, self.reward, self.discount, self.next_obs, self.valid
        *batch, valid = (column.index_select(0, old)[0] for column in columns)
        return Batch(*batch), valid

    def tensors(self) -> dict[str, Tensor]:
        """All but `steps`."""
        names = ("obs", "next_obs", "action", "reward", "discount", "growing", "valid")
        return {name: getattr(self, name) for name in names}
