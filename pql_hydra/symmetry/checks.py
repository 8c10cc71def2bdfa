"""What must mirror besides the observations. An error is a mean difference between the two sides,
as a share of how much the quantity varies."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pql_hydra.symmetry.columns import constant_columns, variation
from pql_hydra.symmetry.mirror import Mirror, NoMirror
from pql_hydra.symmetry.model_mirror import ModelMirror
from pql_hydra.symmetry.stepping import Pair, Record
from pql_hydra.tasks.legged.commands import VelocityCommand

MOTION_TOLERANCE = 0.1
#: The task's terms may differ by so many times what the robot's motion does, within the limits.
TERMS_OVER_MOTION, TERM_TOLERANCES = 10.0, (0.01, 0.2)
BORDERLINE_ROWS = 2  # in which a threshold, such as a fall's, may be passed on one side only
DRAW_TOLERANCE = 0.3  # standard deviations, which is about five times what chance gives


def require_even_commands(task: Any) -> None:
    for state in task.state_owners().values():
        if isinstance(state, VelocityCommand):
            for name, (low, high) in zip(("sideways", "turning"), state.ranges[1:]):
                if low != -high:
                    raise NoMirror(f"the {name} command's range, [{low:g}, {high:g}], is lopsided")


def motion_error(record: Record, model: ModelMirror) -> float:
    """That of the joint whose next velocity mirrors worst."""
    original, image = record.qvel_change
    errors = (original - image).abs().mean(0) / variation(original).clamp(min=1e-4)
    error = float(errors.max())
    if not error <= MOTION_TOLERANCE:
        name = model.joint_name(model.model.dof_jntid[int(errors.argmax())])
        raise NoMirror(f"the joint {name} moves unlike its mirror image, by {error:.0%}")
    return error


def term_tolerance(motion_error: float, model: ModelMirror) -> float:
    least, most = TERM_TOLERANCES
    if not model.senses_mirrored_points():
        return most
    return min(max(TERMS_OVER_MOTION * motion_error, least), most)


def require_same_outcomes(record: Record, tolerance: float) -> None:
    """Each term is checked too, as a small one, or any under a clipped sum, would not show."""
    terms = record.reward_terms
    for name, term in terms.items():
        # A term for the left side may have its image in another, for the right.
        if not any(_agree(Pair(term.original, x.image), tolerance) for x in terms.values()):
            raise NoMirror(f"the reward {name} differs in the mirror image")
    if not _agree(record.terminated, tolerance):
        raise NoMirror("episodes end differently in the mirror image")
    if not _agree(record.reward, tolerance):
        raise NoMirror("the reward differs in the mirror image")


def require_even_draws(first_obs: Tensor, record: Record, mirror: Mirror, names: list[str]) -> None:
    """Starts, events and noise are random, so only their distributions can mirror."""
    stays = constant_columns(torch.cat([record.obs.original[:1], first_obs]))
    for column in mirror.constants:
        if not stays[column]:
            raise NoMirror(f"the observation {names[column]} moves only by noise or by an event")
    distances = (first_obs.sort(0).values - mirror.obs(first_obs).sort(0).values).abs().mean(0)
    allowed = DRAW_TOLERANCE * first_obs.std(0) + mirror.tolerance * variation(record.obs.original)
    if (distances > allowed).any():
        name = names[int((distances / allowed).nan_to_num().argmax())]
        raise NoMirror(f"starts or events favour one side, as the observation {name} shows")


def _agree(pair: Pair, tolerance: float) -> bool:
    differences = (pair.original - pair.image).abs()
    if tolerance > min(TERM_TOLERANCES):  # the robot is only nearly symmetric
        differences = differences.sort().values[:-BORDERLINE_ROWS]
    rounding = 1e-6 * pair.original.abs().mean()
    return bool(differences.mean() <= tolerance * variation(torch.cat(pair)) + rounding)
