"""Adding parts to an MjSpec. Importing this needs MuJoCo."""

from __future__ import annotations

from typing import Any

import mujoco


def add_sensor(spec: Any, name: str, kind: str, part_kind: str, part: str) -> Any:
    """`kind` and `part_kind` are MuJoCo's names, such as framepos and site."""
    return spec.add_sensor(
        name=name,
        type=getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}"),
        objtype=getattr(mujoco.mjtObj, f"mjOBJ_{part_kind.upper()}"),
        objname=part,
    )


def add_servo(spec: Any, joint: str, kp: float, kv: float, effort: float | None) -> Any:
    """A position servo named after its joint. It takes nothing from the model's defaults."""
    servo = spec.add_actuator(name=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint)
    servo.set_to_motor()
    servo.gear, servo.inheritrange = [1, 0, 0, 0, 0, 0], 0
    servo.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    servo.gainprm[0], servo.biasprm[:3] = kp, [0, -kp, -kv]
    servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
    servo.forcelimited = mujoco.mjtLimited(effort is not None)
    servo.forcerange = [-(effort or 0), effort or 0]
    return servo
