"""Loading MJCF models, for both MuJoCo engines."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from pql_hydra.core.errors import InputError


def load_model(path: Path | str) -> Any:
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(f"Cannot load the MJCF model {path}: {error}") from None


def force_sensor_columns(model: Any) -> np.ndarray:
    """[nsensordata] bool: the readings that mean nothing until a world has stepped."""
    return np.repeat(model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value, model.sensor_dim)
