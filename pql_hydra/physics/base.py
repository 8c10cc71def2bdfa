"""What both MuJoCo engines share: loading a model, and what a task may write."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from torch import Tensor

from pql_hydra.core.errors import InputError

WRITABLE = ("qpos", "qvel", "mocap_pos", "mocap_quat")


class MujocoEngine:
    qpos: Tensor
    qvel: Tensor
    mocap_pos: Tensor
    mocap_quat: Tensor

    def __init__(self, mjcf: Path | str, num_envs: int, substeps: int) -> None:
        try:
            self.model = model = mujoco.MjModel.from_xml_path(str(mjcf))
        except ValueError as error:
            raise InputError(f"Cannot load the MJCF model {mjcf}: {error}") from None
        self.num_envs, self.substeps = num_envs, substeps
        accelerations = model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value
        #: [nsensordata] bool: the readings that mean nothing until a world has stepped.
        self.force_columns = np.repeat(accelerations, model.sensor_dim)
        self._as_loaded = model, _content(model)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in WRITABLE and name in vars(self):  # the engine reads the tensor that it made
            getattr(self, name).copy_(value)
        else:
            super().__setattr__(name, value)

    def check_model(self) -> None:
        """The engine runs its own copy, so a change to `model` would do nothing."""
        model, content = self._as_loaded
        if self.model is not model or _content(model) != content:
            raise InputError(
                "The task has written to physics.model, which the simulator does not read after "
                "loading it. Make the change in the MJCF file."
            )


def _content(model: Any) -> bytes:
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()
