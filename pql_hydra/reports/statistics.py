"""Sums up a group's seeds."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
from scipy import stats

RESAMPLES = 20_000


def mean_and_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the half-width of its 95% Student-t interval, which one value lacks."""
    if len(values) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def interquartile_mean(values: Any, axis: int = 0) -> Any:
    """The mean without the lowest and the highest quarter, each rounded down."""
    return stats.trim_mean(values, 0.25, axis)


def bootstrap_interval(values: Any, resamples: int = RESAMPLES) -> tuple[Any, Any]:
    """The 95% percentile interval of the interquartile mean over seeds: the first axis."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return values[0], values[0]
    found = stats.bootstrap(
        (values,), interquartile_mean, n_resamples=resamples, batch=500, method="percentile",
        axis=0, vectorized=True, random_state=np.random.default_rng(0),
    )  # fmt: skip
    return found.confidence_interval.low, found.confidence_interval.high
