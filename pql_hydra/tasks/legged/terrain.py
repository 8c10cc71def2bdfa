"""Slopes, steps and rough ground: a grid of square tiles, with a row for each level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pql_hydra.errors import InputError, suggest

KINDS = ("slopes", "steps", "rough")
LEVELS = 10
CELLS = 64  # along a tile
RIM = 10  # flat cells inside a tile's edge
# All as multiples of the standing height, and at the top level. Level 0 is flat.
CELL, STEEPEST, HIGHEST_STEP, HIGHEST_BUMP = 0.25, 0.4, 0.3, 0.2
TREAD = 4  # cells


def kinds_of(terrain: Any) -> tuple[str, ...]:
    """What `task.kwargs.terrain` asks for. Flat ground is no kind."""
    if terrain in (None, False, "flat"):
        return ()
    if terrain in (True, "all"):
        return KINDS
    kinds = tuple(terrain) if isinstance(terrain, (list, tuple)) else (terrain,)
    for kind in kinds:
        if kind not in KINDS:
            hint = suggest(str(kind), ["flat", "all", *KINDS])
            raise InputError(f"task.kwargs.terrain={terrain}: there is no such terrain. {hint}")
    return tuple(dict.fromkeys(kinds))


def heights(kinds: tuple[str, ...]) -> np.ndarray:
    """[y, x], as multiples of the standing height. Each kind has two columns of tiles: a hill
    and a pit."""
    index = np.arange(CELLS)
    from_edge = np.minimum(index, CELLS - index)
    inward = (np.minimum.outer(from_edge, from_edge) - RIM).clip(0, 4 * TREAD)  # then a platform
    rng, rows = np.random.default_rng(0), []
    for level in np.linspace(0, 1, LEVELS):
        row = []
        for kind in kinds:
            for sign in (1, -1):
                bumps = np.kron(rng.uniform(0, 1, (CELLS // 2, CELLS // 2)), np.ones((2, 2)))
                shapes = {
                    "slopes": STEEPEST * CELL * inward,
                    "steps": HIGHEST_STEP * np.ceil(inward / TREAD),
                    "rough": HIGHEST_BUMP * bumps * (inward > 0),
                }
                row.append(sign * level * shapes[kind])
        rows.append(row)
    return np.pad(np.block(rows), (RIM, RIM + 1))


@dataclass
class Ground:
    """The model's height field, which starts RIM cells before the first tile's corner at 0, 0."""

    field: Tensor  # [y, x] in metres
    cell: float

    @classmethod
    def of(cls, model: Any, device: torch.device) -> Ground | None:
        geom = model.geom("_ground")
        if geom.dataid[0] < 0:
            return None
        field = model.hfield(int(geom.dataid[0]))
        metres = field.data * field.size[2] + geom.pos[2]
        cell = 2 * field.size[0] / (field.ncol[0] - 1)
        return cls(torch.tensor(metres, dtype=torch.float32, device=device), float(cell))

    @property
    def tile(self) -> float:
        return CELLS * self.cell

    @property
    def columns(self) -> int:
        return self.field.shape[1] // CELLS

    def height(self, xy: Tensor) -> Tensor:
        """Under each point of [..., 2], interpolated."""
        rows, columns = self.field.shape
        cells = xy.nan_to_num() / self.cell + RIM
        x, y = cells[..., 0].clamp(0, columns - 1.01), cells[..., 1].clamp(0, rows - 1.01)
        corner, flat = y.long() * columns + x.long(), self.field.flatten()
        near = flat[corner].lerp(flat[corner + 1], x.frac())
        far = flat[corner + columns].lerp(flat[corner + columns + 1], x.frac())
        return near.lerp(far, y.frac())
