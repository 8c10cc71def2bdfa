"""Episode statistics, gathered on the device."""

from __future__ import annotations

import torch
from torch import Tensor

from pql_hydra.core.env import STEPS_WITH_NO_LIMIT, SUCCESS_TERMS, Step, reported_name, term_names

OWN_COLUMNS = 4  # a count, the return, the length and whether it terminated


class EpisodeStats:
    """An exploded episode is a failure, as in evaluation: it counts as terminated, as no success,
    and with the worst return, unless it exploded before its first transition."""

    def __init__(self, num_envs: int, time_limit: int | None, device: torch.device) -> None:
        self.time_limit = time_limit or 0
        self.returns = torch.zeros(num_envs, device=device)
        self.lengths = torch.zeros(num_envs, device=device)
        self.first = torch.ones(num_envs, dtype=torch.bool, device=device)
        self.exploded_total = torch.zeros((), dtype=torch.int64, device=device)
        self._info_names: list[str] = []
        self._sparse_names: list[str] = []  # the terms that a step may leave unreported
        self._sparse_flags: dict[str, bool] = {}  # whether each has only ever been 0 or 1
        self._sums: Tensor | None = None
        # Exploded episodes, and those of them that had a transition.
        self._exploded = torch.zeros(2, dtype=torch.int64, device=device)
        self._lowest_step_reward = torch.zeros((), device=device)  # of any episode, or 0

    def expect(self, step: Step) -> None:
        """Call before `add`: the first step says which terms the task logs."""
        if self._sums is None:
            self._info_names = list(step.info)
            self._sparse_names = [name for name in step.info if reported_name(name) in step.info]
            columns = OWN_COLUMNS + len(step.info) + len(self._sparse_names)
            self._sums = self.returns.new_zeros(2, columns, dtype=torch.float64)

    def add(self, step: Step) -> None:
        assert self._sums is not None
        self.returns += step.reward * step.valid
        self.lengths += step.valid
        ended = step.terminated | step.truncated
        # A first episode that the staggered start cut short would drag the mean down.
        complete = ended & ~(self.first & step.truncated & (self.lengths < self.time_limit))
        columns = [torch.ones_like(self.returns), self.returns, self.lengths]
        columns += [step.terminated.float(), *(step.info[name] for name in self._info_names)]
        columns += [((step.info[x] != 0) & (step.info[x] != 1)).float() for x in self._sparse_names]
        masks = torch.stack([complete, step.valid])
        self._sums += (masks[:, None] * torch.stack(columns)).sum(2)  # [episodes or steps, column]
        exploded = torch.stack([step.bad, step.bad & (self.lengths > 0)]).sum(1)
        self._exploded += exploded
        self.exploded_total += exploded[0]
        step_rewards = (complete | step.bad) * self.returns / self.lengths.clamp(min=1)
        self._lowest_step_reward.copy_(self._lowest_step_reward.minimum(step_rewards.min()))
        restarted = ended | step.bad
        self.returns.masked_fill_(restarted, 0)
        self.lengths.masked_fill_(restarted, 0)
        self.first &= ~restarted

    def collect(self) -> dict[str, float]:
        """Means since the last call. One over nothing is absent. Waits for the device."""
        metrics: dict[str, float] = {"sim/bad_worlds": int(self.exploded_total)}
        if self._sums is None:
            return metrics
        at_end, per_step = self._sums.tolist()
        exploded, started = self._exploded.tolist()
        lowest_step_reward = float(self._lowest_step_reward)
        for tensor in (self._sums, self._exploded, self._lowest_step_reward):
            tensor.zero_()
        episodes, returns, lengths, terminated = at_end[:OWN_COLUMNS]
        if started:  # ending early must not save a cost
            horizon = max(self.time_limit or STEPS_WITH_NO_LIMIT, lengths / max(episodes, 1))
            returns += started * lowest_step_reward * horizon
        means = {
            "train/return": (returns, episodes + started),
            "train/episode_length": (lengths, episodes),
            "train/terminated_share": (terminated + exploded, episodes + exploded),
            "train/exploded_share": (exploded, episodes + exploded),
        }
        self._find_flags(per_step)
        for name, (total, count) in self._terms(at_end).items():
            failures = exploded if count and name in SUCCESS_TERMS else 0
            means[f"task/final_{name}"] = total, count + failures
        means.update({f"task/{name}": pair for name, pair in self._terms(per_step).items()})
        metrics.update({key: total / count for key, (total, count) in means.items() if count})
        return metrics

    def hand_over(self) -> list[Tensor]:
        """What has gathered since the last call, for the `take_in` of another process."""
        tensors = self._gathered()
        copies = [tensor.clone() for tensor in tensors]
        for tensor in tensors:
            tensor.zero_()
        return copies

    def take_in(self, handed_over: list[Tensor]) -> None:
        lowest, *totals = self._gathered()
        lowest.copy_(lowest.minimum(handed_over[0].to(lowest)))
        for total, more in zip(totals, handed_over[1:]):
            total += more.to(total)

    def _gathered(self) -> list[Tensor]:
        sums = [] if self._sums is None else [self._sums]
        return [self._lowest_step_reward, self.exploded_total, self._exploded, *sums]

    def tensors(self) -> dict[str, Tensor]:
        return {"returns": self.returns, "lengths": self.lengths, "first": self.first}

    def _find_flags(self, sums: list[float]) -> None:
        totals = dict(zip(self._info_names, sums[OWN_COLUMNS:]))
        for name, other_values in zip(self._sparse_names, sums[OWN_COLUMNS + len(totals) :]):
            if totals[reported_name(name)]:
                self._sparse_flags[name] = self._sparse_flags.get(name, True) and not other_values

    def _terms(self, sums: list[float]) -> dict[str, tuple[float, float]]:
        """Each term's sum, and how many values are in it. A flag that is not reported is false.
        Any other term has no value then."""
        totals, count = dict(zip(self._info_names, sums[OWN_COLUMNS:])), sums[0]
        terms = {}
        for name in term_names(self._info_names):
            is_flag = self._sparse_flags.get(name, False)
            terms[name] = totals[name], count if is_flag else totals.get(reported_name(name), count)
        return terms
