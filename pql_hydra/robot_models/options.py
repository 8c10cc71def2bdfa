"""Replaces a model's <option>s with those that the task runs on."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models.notes import Note

DISABLE, ENABLE = mujoco.mjtDisableBit, mujoco.mjtEnableBit
NEEDED = ("constraint", "equality", "limit", "contact", "gravity", "actuation")
UNWANTED = ("override", "sleep")  # the first would undo the ground's friction


def set_solver(spec: Any, timestep: float) -> list[Note]:
    option = spec.option
    integrator = mujoco.mjtIntegrator(option.integrator).name.partition("_")[2].lower()
    before = f"{option.timestep:g} s, {integrator}, {option.iterations} and {option.impratio:g}"
    option.timestep, option.integrator = timestep, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.solver, option.iterations, option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 10, 20
    option.impratio = max(option.impratio, 10)  # or a standing robot's feet creep apart
    option.disableflags |= DISABLE.mjDSBL_ISLAND.value  # there is only the robot
    option.disableflags &= ~DISABLE.mjDSBL_SENSOR.value
    text = (
        f"The time step, integrator, solver iterations and impratio are {timestep:g} s, "
        f"implicitfast, 10 and {option.impratio:g}. They were {before}."
    )
    return [Note("replaced", text)]


def restore_physics(spec: Any) -> list[Note]:
    """Switches on again what people switch off to inspect a model."""
    option, undone = spec.option, []
    gravity = " ".join(f"{x:g}" for x in option.gravity)
    if not option.gravity.any():
        option.gravity = [0, 0, -9.81]
        undone.append(f'gravity="{gravity}"')
    if np.hypot(*option.gravity[:2]) > -1e-3 * option.gravity[2]:
        raise InputError(
            f'The model has gravity="{gravity}", but the task\'s ground is level and z is up. '
            "Turn the robot upright in that frame, and remove gravity from <option>."
        )
    for name in NEEDED:
        if option.disableflags & (bit := getattr(DISABLE, f"mjDSBL_{name.upper()}").value):
            option.disableflags &= ~bit
            undone.append(f'{name}="disable"')
    for name in UNWANTED:
        if option.enableflags & (bit := getattr(ENABLE, f"mjENBL_{name.upper()}").value):
            option.enableflags &= ~bit
            undone.append(f'{name}="enable"')
    if option.disableactuator:
        option.disableactuator = 0
        undone.append("actuatorgroupdisable")
    notes = []
    if undone:
        notes.append(Note("replaced", f"MuJoCo's defaults hold for {', '.join(undone)}.", True))
    if abs(option.gravity[2] + 9.81) > 0.5:
        notes.append(Note("check", f'The model\'s gravity="{gravity}" is kept.', True))
    return notes
