"""Replay that knows each step's episode, for hindsight."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.buffers.stretches import offsets


class EpisodeRing:
    """Each environment's newest steps, in order. As in `Ring`, every count is a device tensor."""

    def __init__(self, capacity: int, num_envs: int, width: int, device: torch.device) -> None:
        def counts(*shape: int) -> Tensor:
            return torch.zeros(num_envs, *shape, dtype=torch.int64, device=device)

        self.length = max(1, capacity // num_envs)
        # A step that is not valid goes to each environment's spare slot, at the end.
        self.rows = torch.zeros(num_envs, self.length + 1, width, device=device)
        self.added, self.episodes = counts(), counts()  # steps and episodes so far
        # An episode's slot is its number, modulo `length`: no more than that can have steps here.
        self.episode_slot = counts(self.length + 1)  # of each step
        self.last_step = counts(self.length + 1)  # of each episode, or its newest one
        self._envs = torch.arange(num_envs, device=device)

    def add(self, rows: Tensor, valid: Tensor, starts: Tensor) -> None:
        """Each is [steps, num_envs, ...]. `starts` marks an episode's first step."""
        device = self.rows.device
        for row, keep, start in zip(rows.to(device), valid.to(device), starts.to(device)):
            self.episodes += keep & start
            slot = torch.where(keep, self.added % self.length, self.length)
            episode = torch.where(keep, self.episodes % self.length, self.length)
            self.rows[self._envs, slot] = row
            self.episode_slot[self._envs, slot] = episode
            self.last_step[self._envs, episode] = self.added
            self.added += keep

    def sample(
        self, count: int, n_step: int, generator: torch.Generator, recency: float = 1.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Stretches [n_step, count, width]; how many steps follow the first of each in its episode;
        and for each, the row of a uniform draw from that first step to the episode's last."""
        draws = torch.rand(
            3, count, generator=generator, device=self.rows.device, dtype=torch.float64
        )
        env = (draws[0] * len(self.added)).long()
        added = self.added[env].clamp(min=1)
        first = added - 1 - (draws[1] ** recency * added.clamp(max=self.length)).long()
        remaining = self.last_step[env, self.episode_slot[env, first % self.length]] - first
        later = first + (draws[2] * (remaining + 1)).long()
        stretch = self.rows[env, (first + offsets(remaining, n_step)) % self.length]
        return stretch, remaining, self.rows[env, later % self.length]

    def state_dict(self) -> dict[str, Tensor]:
        """Waits for the device."""
        used = min(int(self.added.max()), self.length)
        return {"rows": self.rows[:, :used].to("cpu", copy=True), **self._counts()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.rows[:, : state["rows"].shape[1]].copy_(state["rows"])
        for name, value in self._counts().items():
            value.copy_(state[name])

    def _counts(self) -> dict[str, Tensor]:
        names = ("added", "episodes", "episode_slot", "last_step")
        return {name: getattr(self, name) for name in names}
