"""Which motor turns each joint. No model file says, and a wrong guess would break the robot."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, NamedTuple

import yaml
from typing_extensions import Annotated

from pql_hydra.errors import InputError, suggest
from pql_hydra.settings import Settings, real

UNMODELLED = "{angle: 0, stiffness: 100, damping: 2}"


class Motor(NamedTuple):
    number: int  # its index in the robot's SDK
    joint: str  # empty if the model has none for it
    angle: float  # in the default pose
    stiffness: float
    damping: float


class UnmodelledMotor(Settings):
    """How to hold a motor whose joint is fixed in the model."""

    angle: Annotated[float, real(-10, 10)]
    stiffness: Annotated[float, real(0)]
    damping: Annotated[float, real(0)]


def motors_of(given: str | None, facts: Mapping[str, Any]) -> list[Motor]:
    """Those that the policy drives, in its order, and then those that are held still.
    `given` is the key `motors`, and `facts` the task's."""
    servos = {**_servos(facts), **_servos(facts.get("held_joints"))}
    if not given:
        raise InputError(
            "format=unitree needs motors=[NAME,NAME,...], or motors=FILE.yaml with that list: the "
            "joint of motor 0, of motor 1 and so on, as the robot's SDK numbers them. A model's "
            "own order often differs. Write null for an index with no motor. The joints, sorted "
            f"by name: {', '.join(sorted(servos))}."
        )
    by_joint: dict[str, Motor] = {}
    unmodelled = []
    for number, entry in enumerate(_entries(given)):
        if entry is None or entry == "":  # as Unitree's own lists have it
            continue
        if isinstance(entry, dict):
            held = UnmodelledMotor.parse(entry, prefix=f"motors[{number}].")
            unmodelled.append(Motor(number, "", held.angle, held.stiffness, held.damping))
            continue
        name = str(entry)
        if name not in servos:
            raise InputError(
                f"motors: the robot was trained with no servo on {name}. {suggest(name, servos)} "
                f"If the model has no such joint, say how to hold that motor: {UNMODELLED}."
            )
        if name in by_joint:
            raise InputError(f"motors: {name} is both motor {by_joint[name].number} and {number}.")
        by_joint[name] = Motor(number, name, *servos[name])
    if missing := [name for name in servos if name not in by_joint]:
        raise InputError(f"motors: give every joint that has a servo. Add {', '.join(missing)}.")
    return [*(by_joint[name] for name in servos), *unmodelled]


def _servos(columns: Mapping[str, Any] | None) -> dict[str, tuple[float, float, float]]:
    if not columns:
        return {}
    rows = zip(columns["default_pose"], columns["stiffness"], columns["damping"])
    return dict(zip(columns["joint_names"], rows))


def _entries(given: str) -> list[Any]:
    try:
        is_list = given.lstrip().startswith("[")
        entries = yaml.safe_load(given if is_list else Path(given).expanduser().read_bytes())
    except OSError as error:
        raise InputError(
            f"motors={given}: cannot read that file ({error.strerror}). A list goes in brackets."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"motors={given}: this is not YAML. {error}") from None
    if not isinstance(entries, list):
        raise InputError(f"motors={given}: must hold one list, such as [FR_hip, FR_thigh].")
    return entries
