"""What both MuJoCo engines share: loading a model, and what a task may write."""

from __future__ import annotations

import os
from typing import Any, Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from pql_hydra.errors import InputError, suggest
from pql_hydra.physics.bodies import Bodies

WRITABLE = ("qpos", "qvel", "mocap_pos", "mocap_quat")
INERTIAL = ("body_mass", "body_inertia", "body_ipos", "dof_armature")  # constants follow from these
VARIABLE = (
    *INERTIAL,
    "geom_friction",
    "pair_friction",
    "dof_damping",
    "dof_frictionloss",
    "jnt_stiffness",
    "actuator_gainprm",
    "actuator_biasprm",
    "actuator_forcerange",
)


class MujocoEngine:
    qpos: Tensor
    qvel: Tensor
    mocap_pos: Tensor
    mocap_quat: Tensor

    def __init__(self, mjcf: Any, num_envs: int, substeps: int, varied: Sequence[str]) -> None:
        is_file = isinstance(mjcf, (str, os.PathLike))
        try:
            model = mujoco.MjModel.from_xml_path(str(mjcf)) if is_file else mjcf.compile()
        except ValueError as error:
            name = mjcf if is_file else mjcf.modelname
            raise InputError(f"Cannot load the MJCF model {name}: {error}") from None
        self.model, self.source = model, mjcf
        self.num_envs, self.substeps = num_envs, substeps
        for field in set(varied) - set(VARIABLE):
            raise InputError(
                f"{field} cannot differ between environments. {suggest(field, VARIABLE)}"
            )
        #: Each field that differs between environments, as a view of what the engine reads.
        self._varied: dict[str, Tensor] = {}
        self._bodies: Bodies | None = None
        accelerations = model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value
        #: [nsensordata] bool: the readings that mean nothing before the first step.
        self.force_columns = np.repeat(accelerations, model.sensor_dim)
        self._as_loaded = model, _content(model)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in WRITABLE and name in vars(self):  # the engine reads the tensor that it made
            getattr(self, name).copy_(value)
        else:
            super().__setattr__(name, value)

    def vary(self, field: str, values: Tensor) -> None:
        live = self._field(field)
        if values.shape != live.shape:
            raise InputError(f"{field} has shape {[*live.shape]}, not {[*values.shape]}.")
        live.copy_(values)
        if field in INERTIAL:
            self._derive_constants()

    def varied(self, field: str) -> Tensor:
        return self._field(field).to(torch.float32, copy=True)

    def _field(self, field: str) -> Tensor:
        if field not in self._varied:
            raise InputError(f"To vary {field}, add it to the task's varied_fields.")
        return self._varied[field]

    def watch_bodies(self) -> Bodies:
        if self._bodies is None:
            self._bodies = Bodies(self.model, self._body_fields())
            self._bodies.refresh()
        return self._bodies

    def _refresh_bodies(self, mask: Tensor | None = None) -> None:
        if self._bodies is not None:
            self._bodies.refresh(mask)

    def _optional_state(self) -> dict[str, Tensor]:
        bodies = {} if self._bodies is None else {"bodies": self._bodies.state}
        return {**self._varied, **bodies}

    def _load_optional_state(self, state: dict[str, Tensor]) -> None:
        for field in self._varied.keys() & state.keys():
            self.vary(field, state[field])
        if self._bodies is not None and "bodies" in state:
            self._bodies.state.copy_(state["bodies"])

    def _body_fields(self) -> dict[str, Tensor]:
        """Views of the engine's arrays for `Bodies`, worked out for the present state."""
        raise NotImplementedError

    def _derive_constants(self) -> None:
        raise NotImplementedError

    def check_model(self) -> None:
        """The engine runs its own copy, so a change to `model` would do nothing."""
        model, content = self._as_loaded
        if self.model is not model or _content(model) != content:
            raise InputError(
                "The task has written to physics.model, which the simulator does not read after "
                "loading it. Make the change in the MJCF file, or with physics.vary."
            )


def _content(model: Any) -> bytes:
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()
