"""Finds the environments that have exploded, and remembers which value did it."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import torch
from torch import Tensor

from pql_hydra.core.spec import EnvSpec

LARGEST = 1e15  # beyond it, sums of squares overflow float32, so a value counts as infinite


def _beyond(limit: float, *values: Tensor) -> Tensor:
    """[N] bool: the rows in which any of `values`, each [N, ...], is NaN or beyond ±limit."""
    peak, *others = [x.reshape(len(x), -1).abs().amax(1) for x in values if x.numel()]
    for other in others:
        peak = peak.maximum(other)
    return ~(peak <= limit)


def exploded(limit: float, state: Tensor, *others: Tensor) -> Tensor:
    """[N] bool: the environments whose `state` is NaN or beyond ±limit, or in which any of
    `others`, such as the reward, is not finite."""
    largest = max(limit, LARGEST)
    if not state.numel():
        return _beyond(largest, *others)
    if not any(x.numel() for x in others):
        return _beyond(limit, state)
    return _beyond(limit, state) | _beyond(largest, *others)


class Column(NamedTuple):
    label: str
    limited: bool  # by task.value_limit. Any other only has to be finite


class ExplosionRecord:
    """Holds one exploded environment's values on the device, so that a step waits for nothing.

    `groups` names the columns of each tensor that is judged, the likeliest cause first.
    """

    def __init__(self, groups: Mapping[str, Sequence[Column]], limit: float, device: Any) -> None:
        self.groups, self.limit = groups, limit
        self._zeros = {name: torch.zeros(len(x), device=device) for name, x in groups.items()}
        self._held = torch.cat(list(self._zeros.values()))

    def note(self, mask: Tensor, **values: Tensor) -> None:
        """Keep the row of `values`, each [N, ...], of an environment in `mask`, if there is one."""
        found, index = mask.float().max(0, keepdim=True)
        rows = {name: x.index_select(0, index).flatten().float() for name, x in values.items()}
        row = torch.cat(list({**self._zeros, **rows}.values()))
        self._held.copy_(torch.where(found > 0, row, self._held))

    def latest(self, group: str) -> list[float]:
        """Waits for the device."""
        rows = self._held.split([len(columns) for columns in self.groups.values()])
        return dict(zip(self.groups, rows))[group].tolist()

    def cause(self) -> str | None:
        for group, columns in self.groups.items():
            pairs = list(zip(columns, self.latest(group)))
            for column, value in pairs:
                if not abs(value) <= max(self.limit, LARGEST):
                    return f"{column.label} was {value:.4g}"
            beyond = [(c.label, x) for c, x in pairs if c.limited and abs(x) > self.limit]
            if beyond:
                label, value = max(beyond, key=lambda pair: abs(pair[1]))
                return f"{label} was {value:.4g}, beyond task.value_limit={self.limit:g}"
        return None


def step_columns(spec: EnvSpec, policy_is_state: bool) -> dict[str, list[Column]]:
    """The groups `obs` and `reward`."""
    obs = []
    for term, privileged, _, _ in spec.layout.slots():
        kind = "privileged observation" if privileged else "observation"
        limited = policy_is_state and not privileged
        obs += [Column(f"the {kind} {term.name}[{index}]", limited) for index in range(term.size)]
    return {"obs": obs, "reward": [Column("the reward", False)]}


def physics_columns(model: Any) -> dict[str, list[Column]]:
    """The groups `failed`, `qvel` and `qpos` of a MuJoCo model."""

    def columns(field: str, starts: Sequence[int], width: int, limited: bool) -> list[Column]:
        found = []
        for joint, (start, end) in enumerate(zip(starts, [*starts[1:], width])):
            body = model.body(model.jnt_bodyid[joint])
            name = model.joint(joint).name or f"{joint}, in body {body.name or body.id},"
            found += [Column(f"{field}[{i}] of joint {name}", limited) for i in range(start, end)]
        return found

    return {
        "failed": [Column("the engine's warning", False)],
        "qvel": columns("qvel", model.jnt_dofadr.tolist(), model.nv, True),
        "qpos": columns("qpos", model.jnt_qposadr.tolist(), model.nq, False),
    }
