"""A legged task whose robot, servos and actions come from `task.kwargs`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar, Dict, Mapping, Optional

from typing_extensions import Annotated

from pql_hydra.errors import InputError
from pql_hydra.robot_models.keys import ModelKeys
from pql_hydra.robot_models.layout import Layout
from pql_hydra.robot_models.notes import warn
from pql_hydra.settings import real, whole_number
from pql_hydra.tasks.base import Physics, Scene
from pql_hydra.tasks.legged.task import LeggedTask
from pql_hydra.tasks.robot.events import VARIED
from pql_hydra.tasks.robot.feet import add_force_sensors
from pql_hydra.tasks.robot.task import ActionKeys


class LeggedKeys(ModelKeys, ActionKeys):
    control_dt: Annotated[float, real(0.001, 0.1)] = 0.02
    substeps: Annotated[int, whole_number(1, 100)] = 4
    terms: Optional[Dict[str, Any]] = None


class LeggedModelTask(LeggedTask):
    """Subclasses give `terms`, and extend `Keys` with any keys of their own."""

    Keys: ClassVar[type[Any]] = LeggedKeys
    varied_fields, model_key = VARIED, "model"
    senses_foot_forces: ClassVar[bool] = False  # for `foot_forces`

    @classmethod
    def parsed_keys(cls, kwargs: Mapping[str, Any]) -> Any:
        keys = cls.Keys.parse(dict(kwargs), prefix="task.kwargs.")
        if not keys.model:
            raise InputError(
                f"{cls.__name__} needs task.kwargs.model=FILE, the robot's MJCF or URDF."
            )
        return keys

    @classmethod
    def located_kwargs(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        model = Path(cls.parsed_keys(kwargs).model).expanduser().resolve()
        return {**kwargs, "model": str(model)}

    @classmethod
    def terrain_kinds(cls, keys: Any) -> tuple[str, ...]:
        return ()

    @classmethod
    def needs_foot_forces(cls, keys: Any) -> bool:
        return cls.senses_foot_forces

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        from pql_hydra.tasks.legged.scene import legged_spec, scene_of

        keys = cls.parsed_keys(kwargs)
        spec = legged_spec(keys, keys.control_dt / keys.substeps, cls.terrain_kinds(keys))
        if cls.needs_foot_forces(keys):
            add_force_sensors(spec)
        return scene_of(spec, keys.substeps, cls.varied_fields)

    def __init__(self, physics: Physics, **kwargs: Any) -> None:
        self.keys = keys = self.parsed_keys(kwargs)
        super().__init__(
            physics, keys.terms, action_scale=keys.action_scale, action_limit=keys.action_limit
        )

    def check_new(self) -> None:
        super().check_new()
        if not self.run_info.evaluating:  # or a run would warn twice
            warn(Layout.of(self.physics.model).notes)
