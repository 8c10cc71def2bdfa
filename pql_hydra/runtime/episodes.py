"""Episode statistics, gathered on the device."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.env import Step


class EpisodeStats:
    def __init__(self, num_envs: int, time_limit: int | None, device: torch.device) -> None:
        self.time_limit = time_limit or 0
        self.returns = torch.zeros(num_envs, device=device)
        self.lengths = torch.zeros(num_envs, device=device)
        self.first = torch.ones(num_envs, dtype=torch.bool, device=device)
        self.bad_worlds = torch.zeros((), dtype=torch.int64, device=device)
        self._info_names: list[str] = []
        self._sums: Tensor | None = None

    def expect(self, step: Step) -> None:
        """Call before `add`: the first step says which terms the task logs."""
        if self._sums is None:
            self._info_names = list(step.info)
            self._sums = self.returns.new_zeros(2, 4 + len(step.info), dtype=torch.float64)

    def add(self, step: Step) -> None:
        assert self._sums is not None
        self.returns += step.reward * step.valid
        self.lengths += step.valid
        self.bad_worlds += step.bad.sum()
        ended = step.terminated | step.truncated
        # A first episode that the staggered start cut short would drag the mean down.
        whole = ended & ~(self.first & step.truncated & (self.lengths < self.time_limit))
        columns = [torch.ones_like(self.returns), self.returns, self.lengths]
        columns += [step.terminated.float(), *(step.info[name] for name in self._info_names)]
        masks = torch.stack([whole, step.valid])
        self._sums += (masks[:, None] * torch.stack(columns)).sum(2)  # [episodes or steps, column]
        restarted = ended | step.bad
        self.returns.masked_fill_(restarted, 0)
        self.lengths.masked_fill_(restarted, 0)
        self.first &= ~restarted

    def collect(self) -> dict[str, float]:
        """Means since the last call. Waits for the device."""
        metrics: dict[str, float] = {"sim/bad_worlds": int(self.bad_worlds)}
        if self._sums is None:
            return metrics
        (episodes, *at_end), (steps, *per_step) = self._sums.tolist()
        self._sums.zero_()
        if episodes:
            names = ["train/return", "train/episode_length", "train/terminated_share"]
            names += [f"task/final_{name}" for name in self._info_names]
            metrics.update({name: total / episodes for name, total in zip(names, at_end)})
        if steps:
            totals = zip(self._info_names, per_step[3:])
            metrics.update({f"task/{name}": total / steps for name, total in totals})
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        return {"returns": self.returns, "lengths": self.lengths, "first": self.first}
