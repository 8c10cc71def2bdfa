"""What a prepared model tells the task that runs it. Importing this imports no MuJoCo."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

TEXT = "_robot"  # the model's <text> that holds what MuJoCo has no field for


@dataclass(frozen=True)
class Layout:
    """The robot is the model's only tree, with its free joint first. Keyframe 0 is its default
    pose, standing at the origin and facing +x. Every actuator is a servo on one joint."""

    num_driven: int  # the first so many servos are the policy's, in its order. The others hold
    rest_ctrl: np.ndarray  # [nu]: the controls that keep the default pose
    wheels: np.ndarray  # [nu] bool: velocity servos, whose control is in rad/s
    wheel_radii: np.ndarray  # [nu], and zero for the other servos
    speed_limits: np.ndarray  # [nu], which may be infinite. MuJoCo does not enforce them
    height: float  # of the centre of mass, standing
    feet: list[list[str]]  # the geoms of each, lowest first
    trunk: int  # the body that carries a payload
    root_offset: np.ndarray  # [3]: the trunk's origin, in the frame of the file's own root
    has_chains: bool  # some joints follow others, through equality constraints
    forward: str  # the axis that the robot faces in the file's pose
    pose_source: str  # where the default pose came from, in words
    notes: list[list[str]]  # what was done to the file: a kind and a sentence each

    @classmethod
    def of(cls, model: Any) -> Layout:
        facts = _facts(model)
        joints = model.actuator_trnid[:, 0]
        names = [model.joint(joint).name for joint in joints]
        radii = np.array([facts.get("wheel_radii", {}).get(name, 0.0) for name in names])
        limits = facts.get("speed_limits", {})
        return cls(
            num_driven=facts.get("num_driven", len(names)),
            rest_ctrl=np.where(radii > 0, 0.0, model.key_qpos[0, model.jnt_qposadr[joints]]),
            wheels=radii > 0,
            wheel_radii=radii,
            speed_limits=np.array([limits.get(name, np.inf) for name in names]),
            height=float(model.numeric("_height").data[0]),
            feet=facts.get("feet", []),
            trunk=model.body(facts.get("trunk", 1)).id,
            root_offset=np.array(facts.get("root_offset", [0.0, 0.0, 0.0])),
            has_chains=facts.get("has_chains", False),
            forward=facts.get("forward", "+x"),
            pose_source=facts.get("pose_source", ""),
            notes=facts.get("notes", []),
        )


def _facts(model: Any) -> dict[str, Any]:
    for index in range(model.ntext):
        if model.names[model.name_textadr[index] :].startswith(f"{TEXT}\0".encode()):
            start = model.text_adr[index]
            return json.loads(model.text_data[start : start + model.text_size[index] - 1])
    return {}
