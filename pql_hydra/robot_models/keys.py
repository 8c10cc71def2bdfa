"""The keys of `task.kwargs` that say what the robot is."""

from __future__ import annotations

from typing import Any, List, Mapping, Optional

from pydantic import BeforeValidator, ValidationInfo
from typing_extensions import Annotated

from pql_hydra.settings import Settings, listed, one_of, real


def per_joint(number: Any) -> BeforeValidator:
    """One number or {pattern: number}, each as the validator `number` allows."""

    def check(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, (list, tuple)):
            raise ValueError("must be one number, or {pattern: number}, such as {hip:20,knee:30}")
        if not isinstance(value, Mapping):
            return None if value is None else number.func(value)
        numbers = {}
        for pattern, x in value.items():
            try:
                numbers[str(pattern)] = number.func(x)
            except ValueError as error:
                raise ValueError(f"task.kwargs.{info.field_name}.{pattern}={x}: {error}.") from None
        return numbers

    return BeforeValidator(check)


class ModelKeys(Settings):
    model: Optional[str] = None
    feet: Any = None
    keyframe: Optional[str] = None
    pose: Any = None
    forward: Optional[Annotated[str, one_of("x", "+x", "-x", "y", "+y", "-y")]] = None
    joints: Annotated[Optional[List[str]], BeforeValidator(listed)] = None
    stiffness: Annotated[Any, per_joint(real(0, above=True))] = None
    damping: Annotated[Any, per_joint(real(0))] = None
    torque_limit: Annotated[Any, per_joint(real(0, above=True))] = None
    armature: Annotated[Any, per_joint(real(0, 1000))] = None
    simplify: bool = True
