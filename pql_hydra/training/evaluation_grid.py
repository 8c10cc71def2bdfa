"""The steps at which runs that are to be compared are all evaluated: `eval.every_steps`."""

from __future__ import annotations

from pql_hydra.config.schema import Config

INTERVALS = 20  # in a budget of steps, at least
#: The transitions in PPO's tick on a CPU, which those of the other algorithms divide.
ROUND_STEPS = 8192


def grid_period(config: Config) -> int | None:
    """It depends on no key of the algorithm, so that a sweep's runs share it."""
    keys = config.eval
    if keys.every_steps != "auto":
        return keys.every_steps
    if config.max_steps is None or keys.every_seconds != "auto":
        return None
    longest = max(1, config.max_steps // INTERVALS)
    unit = min(ROUND_STEPS, 2 ** (longest.bit_length() - 1))
    return longest // unit * unit


def points_within(start: int, stop: int, period: int) -> range:
    """The multiples of `period` from `start` on, and below `stop`."""
    return range(-(-start // period) * period, stop, period)
