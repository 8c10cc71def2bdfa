"""What the user chooses of a report's figures: the groups' labels and order, and the size."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Mapping, Sequence

from pql_hydra.errors import InputError, suggest
from pql_hydra.reports.study import Groups

SIDES = (1.0, 40.0)  # inches


@dataclass(frozen=True)
class Appearance:
    order: Sequence[str] = ()  # every group of every task. A place in it is a colour and a marker
    is_ordered: bool = False  # by the user. Otherwise a task's legend is ranked
    labels: Sequence[str] = ()  # those that the user has written
    size: tuple[float, float] | None = None  # inches, with the legend
    y_label: str | None = None


def read_size(text: str) -> tuple[float, float]:
    found = re.fullmatch(r"(\d+\.?\d*) *[xX,\N{MULTIPLICATION SIGN}] *(\d+\.?\d*)", text.strip())
    if not found or not all(SIDES[0] <= float(side) <= SIDES[1] for side in found.groups()):
        raise InputError(
            f"--size {text}: must be WIDTHxHEIGHT in inches, each from {SIDES[0]:g} to "
            f"{SIDES[1]:g}, such as 3.5x2.6."
        )
    return float(found[1]), float(found[2])


def relabelled(tasks: Mapping[str, Groups], labels: Mapping[str, str]) -> dict[str, Groups]:
    """`labels` are by the label that a group has otherwise."""
    known = sorted({label for groups in tasks.values() for label in groups})
    new = {_group("--label", given, known): text for given, text in labels.items()}
    for groups in tasks.values():
        texts = [new.get(label, label) for label in groups]
        for text in {text for text in texts if texts.count(text) > 1}:
            raise InputError(f"--label: two groups would be called {text}.")
    return {
        task: {new.get(label, label): runs for label, runs in groups.items()}
        for task, groups in tasks.items()
    }


def ordered(tasks: Mapping[str, Groups], first: Sequence[str]) -> list[str]:
    """Every group's label, with those of `first` in front."""
    known = sorted({label for groups in tasks.values() for label in groups})
    return list(dict.fromkeys([*(_group("--order", given, known) for given in first), *known]))


def _group(flag: str, given: str, known: Sequence[str]) -> str:
    """The label that `given` is, or whose values it gives alone: `tqc` for `algo=tqc`."""
    if given in known:
        return given
    matches = [label for label in known if re.sub(r"[\w.]+=", "", label) == given]
    if len(matches) != 1:
        raise InputError(f"{flag} {given}: there is no such group. {suggest(given, known)}")
    return matches[0]
