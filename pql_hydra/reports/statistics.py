"""Sums up a group's seeds, which are the first axis.

Every interval is a Student-t interval. A bootstrap never leaves the range of the seeds, so with
three it covers the true mean 75% of the time at best.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
from scipy import stats

LEVEL = 0.95
FEWEST_TO_COMPARE = 3  # seeds, for a band or a winner. Two give an interval 13 times their distance
FEWEST_FOR_IQM = 4  # below which nothing is trimmed
FEWEST_FOR_IQM_INTERVAL = 10  # below which its width rests on too few seeds to be steady


def half_width(values: Any) -> Any:
    """Of the 95% interval of the mean of two or more seeds."""
    return _critical_value(len(values) - 1) * np.std(values, 0, ddof=1) / np.sqrt(len(values))


def interquartile_mean(values: Any) -> Any:
    """The mean without the lowest and the highest quarter, each rounded down."""
    return stats.trim_mean(values, 0.25)


def interquartile_half_width(values: Any) -> Any:
    """Of the 95% interval of the interquartile mean, from the winsorised variance."""
    ordered, count = np.sort(values, 0), len(values)
    cut = count // 4
    kept = count - 2 * cut
    winsorised = np.clip(ordered, ordered[cut], ordered[count - cut - 1])
    variance = count * winsorised.var(0) / (kept * (kept - 1))
    return _critical_value(kept - 1) * np.sqrt(variance)


def differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether Welch's t-test tells two groups' means apart, at the 5% level."""
    if min(len(first), len(second)) < FEWEST_TO_COMPARE:
        return False
    if np.ptp(first) == np.ptp(second) == 0:
        return first[0] != second[0]
    moments = [y for x in (first, second) for y in (np.mean(x), np.std(x, ddof=1), len(x))]
    return bool(stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue < 1 - LEVEL)


def _critical_value(degrees_of_freedom: int) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, degrees_of_freedom))
