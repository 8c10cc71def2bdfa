"""A ring of transitions on one device, and the layout of its rows."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.batch import Batch
from pql_hydra.core.spec import EnvSpec


class Ring:
    """The newest `capacity` rows. The count is a device tensor, so that a captured graph which
    samples the ring sees rows added after the capture."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        self.capacity = capacity
        # Dropped rows go to one spare row at the end, which keeps every shape fixed. `empty`
        # leaves CPU pages untouched until they are written.
        self.rows = torch.empty(capacity + 1, width, device=device)
        self.rows[0].zero_()  # what an empty ring yields
        self.added = torch.zeros((), dtype=torch.int64, device=device)

    def add(self, rows: Tensor, keep: Tensor) -> None:
        """Append those of `rows` (at most `capacity`) where `keep`."""
        rows, keep = rows.to(self.rows.device), keep.to(self.rows.device)
        position = keep.cumsum(0)
        slot = (self.added + position - 1) % self.capacity
        self.rows.index_copy_(0, torch.where(keep, slot, self.capacity), rows)
        self.added += position[-1]

    def sample(
        self,
        count: int,
        generator: torch.Generator | None,
        recency: float = 1.0,
        out: Tensor | None = None,
    ) -> Tensor:
        """Rows whose age, as a share of the rows held, is a uniform draw to the power `recency`.

        1 is uniform. Above it, fresh rows speed learning while old ones keep rare events in mind.
        """
        draw = torch.rand(count, generator=generator, device=self.rows.device, dtype=torch.float64)
        newest = self.added.clamp(min=1) - 1
        age = (draw.pow_(recency) * self.added.clamp(1, self.capacity)).long()
        return torch.index_select(self.rows, 0, (newest - age) % self.capacity, out=out)

    def __len__(self) -> int:
        """Waits for the device: not for use inside a tick."""
        return min(int(self.added), self.capacity)

    def state_dict(self) -> dict[str, Tensor]:
        rows = self.rows[: len(self)].cpu()
        # torch.save writes all of a view's storage. Through NumPy, the storage is just the rows.
        return {"rows": torch.from_numpy(rows.numpy()), "added": self.added}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.rows[: len(state["rows"])].copy_(state["rows"])
        self.added.copy_(state["added"])


def row_width(spec: EnvSpec) -> int:
    return 2 * spec.critic_dim + spec.action_dim + 2


def replay_bytes(spec: EnvSpec, capacity: int) -> int:
    return 4 * row_width(spec) * capacity


def pack(batch: Batch) -> Tensor:
    """One transition is contiguous, so sampling is one gather."""
    obs, action, reward, discount, next_obs = batch
    return torch.cat([obs, action, reward[:, None], discount[:, None], next_obs], 1)


def unpack(rows: Tensor, spec: EnvSpec) -> Batch:
    sizes = [spec.critic_dim, spec.action_dim, 1, 1, spec.critic_dim]
    obs, action, reward, discount, next_obs = rows.split(sizes, 1)
    return Batch(obs, action, reward[:, 0], discount[:, 0], next_obs)
