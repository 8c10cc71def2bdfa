"""Finds each observation column's partner: the one that equals its image, up to a sign."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from pql_hydra.observations.layout import ObservationLayout
from pql_hydra.symmetry.mirror import Mirror, NoMirror, SignedPermutation, has_moved
from pql_hydra.symmetry.stepping import Pair

MARGIN = 3.0  # times the best match's error, which every other must exceed


def column_names(layout: ObservationLayout) -> list[str]:
    return [f"{slot.term.name}[{i}]" for slot in layout.slots() for i in range(slot.term.size)]


def variation(values: Tensor) -> Tensor:
    """Each column's mean distance from its mean, which errors are measured against."""
    return (values - values.mean(0)).abs().mean(0)


def constant_columns(rows: Tensor) -> Tensor:
    return ~has_moved(rows, rows[0]).any(0)


def match_columns(
    obs: Pair, layout: ObservationLayout, tolerance: float
) -> tuple[SignedPermutation, dict[int, float]]:
    """The mirror of rows that have no history, and the value of each column that is constant."""
    # The image of an image is the original, so each pair of rows counts both ways.
    rows, images = torch.cat([obs.original, obs.image]), torch.cat([obs.image, obs.original])
    names, is_constant = column_names(layout), constant_columns(rows)
    distances = [torch.cdist(images.T, sign * rows.T, p=1) / len(rows) for sign in (1, -1)]
    errors = torch.stack(distances, 2) / variation(rows)[:, None, None]  # [column, partner, sign]
    errors[:, is_constant] = torch.inf
    partners, signs = list(range(len(names))), [1.0] * len(names)
    policy, privileged = slice(0, layout.policy.size), slice(layout.policy.size, len(names))
    for slot in layout.slots():
        group = privileged if slot.privileged else policy
        for column in range(slot.columns.start, slot.columns.stop):
            if not is_constant[column]:
                # Its own term comes first, as another may hold the same values with other noise.
                is_in_term = errors[column, slot.columns].min() <= tolerance
                among = slot.columns if is_in_term else group
                partners[column], signs[column] = _best(errors, column, among, names, tolerance)
    for column, partner in enumerate(partners):
        if partners[partner] != column or signs[partner] != signs[column]:
            raise NoMirror(f"the observation {names[column]} is not the image of its own image")
    constants = {column: float(rows[0, column]) for column in is_constant.nonzero()[:, 0].tolist()}
    return SignedPermutation(partners, signs), constants


def _best(
    errors: Tensor, column: int, among: slice, names: list[str], tolerance: float
) -> tuple[int, float]:
    (best, second), places = errors[column, among].flatten().topk(2, largest=False)
    partner, rival = (among.start + places // 2).tolist()
    if not best <= tolerance:
        raise NoMirror(f"the observation {names[column]} has no mirror image among the others")
    if second <= MARGIN * best:
        raise NoMirror(
            f"the image of the observation {names[column]} could be {names[partner]} "
            f"or {names[rival]}"
        )
    return partner, -1.0 if places[0] % 2 else 1.0


def with_history(mirror: Mirror, layout: ObservationLayout) -> Mirror:
    """For the rows of `layout`, from the mirror of one step. Each step is mirrored by itself."""
    frame, steps = layout.policy.frame_size, layout.policy.history
    blocks = [(range(frame), step * frame) for step in range(steps)]
    blocks.append((range(frame, len(mirror.obs.partners)), (steps - 1) * frame))
    partners, signs, constants = [], [], {}
    for columns, offset in blocks:
        for column in columns:
            partners.append(mirror.obs.partners[column] + offset)
            signs.append(mirror.obs.signs[column])
            if column in mirror.constants:
                constants[column + offset] = mirror.constants[column]
    return replace(mirror, obs=SignedPermutation(partners, signs), constants=constants)
