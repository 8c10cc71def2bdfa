"""What an agent must know about a task: its observations and its actions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Mapping, TypeVar

from pql_hydra.errors import InputError
from pql_hydra.observations.layout import ObservationLayout

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

    from pql_hydra.observations.structured import Leaf

Rows = TypeVar("Rows", "Tensor", "ndarray")


@dataclass(frozen=True)
class EnvSpec:
    """An observation row is `obs_dim` columns for the policy, then `privileged_dim` more that
    only the critics see. Action bounds are per joint, in the task's own units."""

    obs_dim: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    privileged_dim: int = 0
    #: The terms in a row. Unless it is given, each group is one term.
    layout: ObservationLayout = field(default=ObservationLayout(), compare=False)
    #: The environment's own forms, where they are not flat rows of float32.
    leaves: tuple[Leaf, ...] = field(default=(), compare=False)
    action_shape: tuple[int, ...] | None = field(default=None, compare=False)
    action_dtype: str = field(default="float32", compare=False)
    #: What a robot's own program needs to run the policy, as plain values: see docs/deployment.md.
    facts: dict[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if self.layout == ObservationLayout():
            layout = ObservationLayout.unnamed(self.obs_dim, self.privileged_dim)
            object.__setattr__(self, "layout", layout)  # as the class is frozen
        policy, privileged = self.layout.policy.size, self.layout.privileged.size
        if (policy, privileged) != (self.obs_dim, self.privileged_dim):
            raise InputError(
                f"The terms of an EnvSpec's layout add up to {policy} and {privileged} columns, "
                f"not obs_dim={self.obs_dim} and privileged_dim={self.privileged_dim}."
            )

    @classmethod
    def of(
        cls,
        layout: ObservationLayout,
        action_low: tuple[float, ...],
        action_high: tuple[float, ...],
        **fields: Any,
    ) -> EnvSpec:
        obs_dim, privileged_dim = layout.policy.size, layout.privileged.size
        return cls(obs_dim, action_low, action_high, privileged_dim, layout, **fields)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> EnvSpec:
        """The opposite of `dataclasses.asdict`."""
        return cls(**{**stored, "layout": ObservationLayout.from_dict(stored["layout"])})

    @property
    def action_dim(self) -> int:
        return len(self.action_low)

    @property
    def critic_dim(self) -> int:
        """The width of a row."""
        return self.obs_dim + self.privileged_dim

    @property
    def groups(self) -> dict[str, dict[str, slice]]:
        """The columns of each term, under "policy" and "privileged". Those of a history's
        earlier steps are under `NAME[t-1]` and so on."""
        groups: dict[str, dict[str, slice]] = {"policy": {}, "privileged": {}}
        for term, privileged, age, columns in self.layout.slots():
            label = f"{term.name}[t-{age}]" if age else term.name
            groups["privileged" if privileged else "policy"][label] = columns
        return groups

    def policy_obs(self, rows: Rows) -> Rows:
        return rows[..., : self.obs_dim]

    def privileged_obs(self, rows: Rows) -> Rows:
        return rows[..., self.obs_dim : self.critic_dim]

    def describe(self) -> str:
        privileged = f" (+{self.privileged_dim} privileged)" if self.privileged_dim else ""
        return f"{self.obs_dim} observations{privileged}, {self.action_dim} actions"
