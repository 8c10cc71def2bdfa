"""Where each term of an observation lies in a row. Importing this imports no torch.

Networks and replay take one row of float32 for each environment:

    | policy terms, oldest step | ... | policy terms, newest step | privileged terms |
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Collection, Mapping, NamedTuple, Sequence

if TYPE_CHECKING:
    from torch import Tensor

# The names of the only term of a group, where a task gives one tensor and no names.
UNNAMED_POLICY, UNNAMED_PRIVILEGED = "obs", "state"


@dataclass(frozen=True)
class ObservationTerm:
    name: str
    shape: tuple[int, ...]  # for one environment and one step
    normalize: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class ObservationGroup:
    """Terms that the same networks see, over the last `history` steps."""

    terms: tuple[ObservationTerm, ...] = ()
    history: int = 1

    @classmethod
    def of(
        cls, shapes: Mapping[str, Sequence[int]], unnormalized: Collection[str] = ()
    ) -> ObservationGroup:
        """Leaves out the terms that are empty."""
        terms = [
            ObservationTerm(name, tuple(map(int, shape)), normalize=name not in unnormalized)
            for name, shape in shapes.items()
        ]
        return cls(tuple(term for term in terms if term.size))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ObservationGroup:
        return cls(tuple(ObservationTerm(**term) for term in stored["terms"]), stored["history"])

    @property
    def frame_size(self) -> int:
        """The columns of one step."""
        return sum(term.size for term in self.terms)

    @property
    def size(self) -> int:
        return self.history * self.frame_size

    @property
    def is_unnamed(self) -> bool:
        return [term.name for term in self.terms] in ([UNNAMED_POLICY], [UNNAMED_PRIVILEGED])

    def flattened(self, values: Mapping[str, Tensor]) -> list[Tensor]:
        """This group's terms in `values`, in order, each as [N, size] of float32."""
        return [values[term.name].flatten(1).float() for term in self.terms]


class Slot(NamedTuple):
    """The columns of a row that hold one term, as it was `age` steps ago."""

    term: ObservationTerm
    privileged: bool
    age: int
    columns: slice


@dataclass(frozen=True)
class ObservationLayout:
    policy: ObservationGroup = ObservationGroup()  # which the critics see too
    privileged: ObservationGroup = ObservationGroup()  # which only the critics see

    @classmethod
    def unnamed(cls, obs_dim: int, privileged_dim: int = 0) -> ObservationLayout:
        return cls(
            ObservationGroup.of({UNNAMED_POLICY: [obs_dim]}),
            ObservationGroup.of({UNNAMED_PRIVILEGED: [privileged_dim]}),
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ObservationLayout:
        return cls(**{name: ObservationGroup.from_dict(group) for name, group in stored.items()})

    def with_history(self, steps: int) -> ObservationLayout:
        return replace(self, policy=replace(self.policy, history=steps))

    def slots(self) -> list[Slot]:
        """All of a row, from left to right."""
        slots, start = [], 0
        for group, privileged in ((self.policy, False), (self.privileged, True)):
            for age in reversed(range(group.history)):
                for term in group.terms:
                    slots.append(Slot(term, privileged, age, slice(start, start + term.size)))
                    start += term.size
        return slots

    def normalized_columns(self) -> list[bool]:
        return [slot.term.normalize for slot in self.slots() for _ in range(slot.term.size)]

    def pack(self, policy: Mapping[str, Tensor], privileged: Mapping[str, Tensor]) -> Tensor:
        """New rows from one step's terms, each [N, *shape]. A history stacks such rows."""
        import torch

        parts = self.policy.flattened(policy) + self.privileged.flattened(privileged)
        return torch.cat(parts, dim=1)

    def unpack(self, rows: Tensor) -> dict[str, Tensor]:
        """The newest value of each term of both groups, as a [..., *shape] view of `rows`."""
        return {
            slot.term.name: rows[..., slot.columns].unflatten(-1, slot.term.shape)
            for slot in self.slots()
            if slot.age == 0
        }
