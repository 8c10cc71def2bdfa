"""Events that need a free base. Ranges are drawn from uniformly."""

from __future__ import annotations

from typing import Tuple

from pydantic import Field
from torch import Tensor
from typing_extensions import Annotated

from pql_hydra.tasks.legged.difficulty import eased
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.robot.events import nominal, start_only

Shift = Annotated[float, Field(ge=-2, le=2, description="times the standing height")]
Push = Annotated[float, Field(ge=-100, le=100, description="in m/s")]


@start_only
def centre_of_mass(
    task: LeggedTask, mask: Tensor, range: Tuple[Shift, Shift] = (-0.1, 0.1)
) -> Tensor:
    """Moves the trunk's along each axis, by `range` times the standing height. Returns the metres
    moved."""
    values, shift = nominal(task, "body_ipos"), task.height * task.uniform(*range, 3)
    values[:, task.robot.carrier] += shift
    task.physics.vary("body_ipos", values)
    return shift.norm(dim=1)


def push(task: LeggedTask, mask: Tensor, range: Tuple[Push, Push] = (-0.6, 0.6)) -> Tensor:
    """Adds to the base's velocity along x and y, in m/s."""
    task.physics.qvel[:, :2] += mask[:, None] * eased(task, task.uniform(*range, 2), *range)
    return mask
