"""The figures of an evaluation, added up on the device."""

from __future__ import annotations

from typing import Any, Collection

import torch
from torch import Tensor

from pql_hydra.core.env import SUCCESS_TERMS, Step, reported_name, term_names


class Tally:
    """Follows the first episode of each environment. `add` reads no value, so it can be captured.

    An exploded episode is a failure: it counts as terminated, as no success, and with the worst
    return. It is left out of the length and of the other terms, for which nothing says whether
    more or less is better.
    """

    def __init__(self, num_envs: int, device: Any) -> None:
        self.running = torch.ones(num_envs, dtype=torch.bool, device=device)
        self.exploded = torch.zeros_like(self.running)
        self.terminated = torch.zeros_like(self.running)
        self.returns = torch.zeros(num_envs, dtype=torch.float64, device=device)
        self.lengths = torch.zeros_like(self.returns)
        self._expect([])

    def add(self, step: Step) -> None:
        counted = self.running & step.valid
        self.returns.add_(step.reward * counted)
        self.lengths.add_(counted)
        self.exploded.logical_or_(self.running & step.bad)
        self.terminated.logical_or_(self.running & step.terminated)
        if step.info:
            if not self.names:
                self._expect(list(step.info))
            values = torch.stack([step.info[name].double() for name in self.names])
            values = values.masked_fill(~counted, 0)
            self.last.copy_(torch.where(counted, values, self.last))
            self.sums.add_(values)
            self.only_0_or_1.logical_and_(((values == 0) | (values == 1)).all(1))
        self.running.logical_and_(~(step.terminated | step.truncated | step.bad))

    def result(self, time_limit: int, flags: Collection[str]) -> dict[str, float]:
        returns = self.returns.masked_fill(self.exploded, self._exploded_return(time_limit))
        result = {
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std(correction=0)),
            "episodes": len(returns),
            **_mean("length_mean", self.lengths, ~self.exploded),
            "terminated_share": float((self.terminated | self.exploded).double().mean()),
            "exploded_share": float(self.exploded.double().mean()),
            "bad_worlds": int(self.exploded.sum()),
        }
        if self.running.any():
            result["cut_share"] = float(self.running.double().mean())
        terms: dict[str, float] = {}
        for name in term_names(self.names):
            terms.update(self._term(name, name in flags))
        for kind in ("final_", "mean_", "share_"):
            result.update({key: x for key, x in terms.items() if key.startswith(kind)})
        return result

    def _expect(self, names: list[str]) -> None:
        self.names = names
        self.last = self.returns.new_zeros(len(names), len(self.returns))  # [terms, N]
        self.sums = torch.zeros_like(self.last)
        self.only_0_or_1 = self.running.new_ones(len(names))

    def _exploded_return(self, time_limit: int) -> float:
        """No more than 0, nor than any other episode's: ending early must not save a cost."""
        lowest_step_reward = float((self.returns / self.lengths.clamp(min=1)).min())
        return min(0.0, lowest_step_reward) * max(time_limit, float(self.lengths.max()))

    def _term(self, name: str, is_flag: bool) -> dict[str, float]:
        row = self.names.index(name)
        only_0_or_1 = bool(self.only_0_or_1[row])
        steps, has_last = self.lengths, self.lengths > 0
        if reported_name(name) in self.names:
            reports = self.names.index(reported_name(name))
            # A flag that is not reported is false. Any other term has no value then.
            if not (is_flag or (only_0_or_1 and self.sums[reports].any())):
                steps, has_last = self.sums[reports], self.last[reports] > 0
        has_steps, has_last = (steps > 0) & ~self.exploded, has_last & ~self.exploded
        if name in SUCCESS_TERMS and has_steps.any():
            is_flag = only_0_or_1
            has_steps, has_last = has_steps | self.exploded, has_last | self.exploded
        last, sums = (x[row].masked_fill(self.exploded, 0) for x in (self.last, self.sums))
        figures = {
            **_mean(f"final_{name}", last, has_last),
            **_mean(f"mean_{name}", sums / steps.clamp(min=1), has_steps),
        }
        if is_flag:
            figures.update(_mean(f"share_{name}", (sums > 0).double(), has_steps))
        return figures


def _mean(key: str, values: Tensor, counted: Tensor) -> dict[str, float]:
    """A mean over nothing is absent."""
    return {key: float(values[counted].mean())} if counted.any() else {}
