"""A run's robot as MuJoCo simulated it, for a program that has only MuJoCo."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.runs.loading import saved_backend
from pql_hydra.tasks.legged.model_task import LeggedModelTask
from pql_hydra.tasks.revision import building_at


def simulated_robot(content: Mapping[str, Any], checkpoint: Path) -> bytes:
    """On level ground, in MuJoCo's binary format, which holds the meshes and rounds no number."""
    backend = saved_backend(content, checkpoint)
    task_class: Any = getattr(backend, "task_class", object)
    if not issubclass(task_class, LeggedModelTask):
        raise InputError(
            f"out_model is for a run of task=Velocity or Track, not of {backend.task.label}."
        )
    import mujoco

    kwargs = {key: x for key, x in backend.task.kwargs.items() if key != "terrain"}
    if (stored := backend.stored_model) and stored.key:
        kwargs[stored.key] = str(stored.copy.file)
    with building_at(backend.task.revision):
        scene: Any = task_class.build_scene(**kwargs)
    model = (scene.drawn or scene.model).compile()
    buffer = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()
