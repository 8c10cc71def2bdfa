"""Which group did best, whether its seeds show that, and which value is worth timing."""

from __future__ import annotations

import math

import numpy as np

from pql_hydra.reports.statistics import FEWEST_TO_COMPARE, differ
from pql_hydra.reports.study import Groups, Run, finals, representative

THRESHOLD_SHARE = 0.9  # of the way from the worst group to the best


def ranked(groups: Groups, lower_is_better: bool) -> Groups:
    """By mean final value. A group in which a run exploded comes after those in which none did,
    as its mean is that of its survivors. Groups with no final value come last."""
    sign = 1 if lower_is_better else -1

    def place(label: str) -> tuple[bool, float, float]:
        values, exploded = finals(groups[label]), np.mean([x.exploded for x in groups[label]])
        return not values, float(exploded), sign * float(np.mean(values or [0.0]))

    return {label: groups[label] for label in sorted(groups, key=place)}


def verdict(groups: Groups, name: str, lower_is_better: bool) -> str:
    """A sentence or two on ranked groups. `name` is the metric's."""
    if len(groups) < 2:
        return ""
    sound = [x for x, runs in groups.items() if finals(runs) and not _count(runs, "exploded")]
    exploded = [label for label, runs in groups.items() if _count(runs, "exploded")]
    aside = f" Runs of {_listed(exploded)} exploded, which counts as failing." if exploded else ""
    if not sound:
        return f"No winner: no group has finished soundly.{aside}"
    leader, *rivals = sound
    best, end = finals(groups[leader]), "lowest" if lower_is_better else "highest"
    lead = f"{leader} has the {end} mean final {name}"
    if exploded:
        lead += " of the groups with no explosion"
    waiting = [label for label in groups if label not in sound + exploded]
    few = [label for label in sound if len(finals(groups[label])) < FEWEST_TO_COMPARE]
    close = [label for label in rivals if not differ(best, finals(groups[label]))]
    if failed := _count(groups[leader], "failed"):
        return f"No winner: {lead}, but {failed} of its {len(groups[leader])} runs failed.{aside}"
    if waiting:
        return f"No winner yet: {lead}, but no run of {_listed(waiting)} has a final value.{aside}"
    if few:
        needed = f"A comparison needs at least {FEWEST_TO_COMPARE} finished seeds in each group."
        return f"Too few seeds to tell: {lead}. {needed}{aside}"
    if close:
        noise = f"its lead over {_listed(close)} may be chance (Welch's t-test, 5% level)"
        return f"Too few seeds to tell: {lead}, but {noise}.{aside}"
    test = ", and Welch's t-test tells it from each of the others at the 5% level" if rivals else ""
    return f"Winner: {lead}{test}.{aside}"


def default_threshold(groups: Groups, lower_is_better: bool) -> tuple[float | None, str]:
    """A value that only groups near the best reach, and a sentence that explains it."""
    sign = -1 if lower_is_better else 1
    ends = {}  # of each group's mean curve, signed so that higher is better
    for label, members in groups.items():
        if runs := representative(members):
            ends[label] = sign * np.mean([run.values[[0, -1]] for run in runs], 0)
    if not ends:
        return None, ""
    leader = next(iter(ends))
    best, worst = ends[leader][-1], np.min([*ends.values()])
    threshold = worst + THRESHOLD_SHARE * (best - worst)
    if best > worst:  # to about a hundredth of that distance, on the easier side
        digits = 2 - math.floor(math.log10(best - worst))
        threshold = round(math.floor(threshold * 10**digits) / 10**digits, digits)
    return float(sign * threshold), (
        f"It is {THRESHOLD_SHARE:.0%} of the way from the worst mean at which a group starts or "
        f"ends ({sign * worst:,.5g}) to the mean at which {leader} ends ({sign * best:,.5g}). "
        "--threshold sets another."
    )


def _count(runs: list[Run], status: str) -> int:
    return sum(run.status == status for run in runs)


def _listed(labels: list[str], most: int = 3) -> str:
    others = [f"{len(labels) - most} more"] if len(labels) > most else []
    return " and ".join(labels[:most] + others)
