"""Finds a task's mirror, and checks it. This needs MuJoCo."""

from __future__ import annotations

import contextlib
from typing import Any

from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.global_random import GlobalRandom
from pql_hydra.envs.registry import Mujoco
from pql_hydra.symmetry import checks
from pql_hydra.symmetry.columns import column_names, match_columns, with_history
from pql_hydra.symmetry.mirror import Mirror, NoMirror
from pql_hydra.symmetry.model_mirror import ModelMirror
from pql_hydra.symmetry.stepping import Stepper
from pql_hydra.tasks.robot.task import RobotTask

NUM_ENVS = 64


def find_mirror(backend: Backend, spec: EnvSpec) -> Mirror:
    """Or raises NoMirror. It steps environments of its own on the CPU, from fixed seeds. So it
    leaves the run's random numbers alone, and gives each seed of a study the same answer."""
    if backend.motion_key():
        raise NoMirror("the mirror image of a clip is another motion")
    on_cpu = Mujoco(backend.task, backend.sim)
    on_cpu.stored_model = backend.stored_model
    with contextlib.ExitStack() as stack:
        stack.enter_context(GlobalRandom().in_use(0))

        def build() -> Any:
            with GlobalRandom().in_use(0):
                return stack.enter_context(contextlib.closing(on_cpu.make(NUM_ENVS, "cpu")))

        env = build()
        checks.require_even_commands(env.task)
        model = ModelMirror(env.physics.model)
        actions = model.actions(spec.action_dim, are_controls=not isinstance(env.task, RobotTask))
        if actions.partners == sorted(actions.partners) and min(actions.signs) > 0:
            raise NoMirror("the robot has no left and right")
        mirror = _checked(Stepper(env, build(), model, actions, spec))
    return with_history(mirror, spec.layout)


def _checked(stepper: Stepper) -> Mirror:
    """For rows that have no history."""
    record, model, layout = stepper.side_by_side(), stepper.model, stepper.env.spec.layout
    tolerance = checks.term_tolerance(checks.motion_error(record, model), model)
    obs, constants = match_columns(record.obs, layout, tolerance)
    checks.require_same_outcomes(record, tolerance)
    mirror = Mirror(obs, stepper.actions, constants, tolerance)
    checks.require_even_draws(stepper.first_observations(), record, mirror, column_names(layout))
    return mirror
