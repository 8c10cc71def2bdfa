"""What a mirror is: a column's partner, and a sign."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from torch import Tensor


class NoMirror(Exception):
    """The task has none that can be trusted. The message is the reason, as a clause."""


@dataclass(frozen=True)
class SignedPermutation:
    """Column i of the image is `signs[i]` times column `partners[i]`."""

    partners: list[int]
    signs: list[float]

    def __call__(self, rows: Tensor) -> Tensor:
        return rows[..., self.partners] * rows.new_tensor(self.signs)


@dataclass(frozen=True)
class Mirror:
    obs: SignedPermutation  # of a whole row, with its history and its privileged columns
    action: SignedPermutation  # of actions in [-1, 1]
    #: The value of each column that never moved in the check. Its image is known only there.
    constants: dict[int, float]
    tolerance: float  # that its observations and rewards were checked to

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Mirror:
        """The opposite of `dataclasses.asdict`."""
        obs, action = (SignedPermutation(**stored[name]) for name in ("obs", "action"))
        return cls(obs, action, dict(stored["constants"]), stored["tolerance"])


def has_moved(values: Tensor, constants: Tensor) -> Tensor:
    """By more than rounding, which differs from one device to another."""
    return (values - constants).abs() > 1e-5 * constants.abs().clamp(min=1)
