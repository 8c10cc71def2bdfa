"""What a prepared model tells the task that runs it. Importing this imports no MuJoCo."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from pql_hydra.robot_models.notes import Note

TEXT = "_robot"  # the model's <text> that holds what MuJoCo has no field for


@dataclass(frozen=True)
class Layout:
    """The robot is the model's only tree, with its free joint first. Keyframe 0 is its default
    pose, standing at the origin and facing +x. Every actuator is a servo on one joint."""

    num_driven: int  # the first so many servos are the policy's, in its order. The others hold
    rest_ctrl: np.ndarray  # [nu]: for the default pose. Zero for a wheel or a servo with a lag
    wheels: np.ndarray  # [nu] bool: velocity servos, whose control is in rad/s
    wheel_radii: np.ndarray  # [nu], and zero for the other servos
    speed_limits: np.ndarray  # [nu], which may be infinite. MuJoCo does not enforce them
    height: float  # of the centre of mass, standing
    feet: list[list[str]]  # the geoms of each, lowest first
    is_biped: bool  # two legs side by side, with no wheels. Never at revision 1
    foot_bodies: list[str]  # the name of each one's body or link
    added_armature: np.ndarray  # [nu]: the part of each joint's that is only there for stability
    trunk: int  # the body that carries a payload
    root_offset: np.ndarray  # [3]: the trunk's origin, in the frame of the file's own root
    has_chains: bool  # some joints follow others, through equality constraints
    forward: str  # the axis that the robot faces in the file's pose
    pose_source: str  # where the default pose came from, in words
    notes: list[Note]  # what was done to the file

    @classmethod
    def of(cls, model: Any) -> Layout:
        facts = _facts(model)
        joints = model.actuator_trnid[:, 0]
        names = [model.joint(joint).name for joint in joints]

        def per_servo(key: str, otherwise: float) -> np.ndarray:
            return np.array([facts[key].get(name, otherwise) for name in names])

        radii = per_servo("wheel_radii", 0.0)
        from_zero = (radii > 0) | (model.actuator_biasprm[:, 0] != 0)
        return cls(
            num_driven=facts["num_driven"],
            rest_ctrl=np.where(from_zero, 0.0, model.key_qpos[0, model.jnt_qposadr[joints]]),
            wheels=radii > 0,
            wheel_radii=radii,
            speed_limits=per_servo("speed_limits", np.inf),
            height=float(model.numeric("_height").data[0]),
            feet=facts["feet"],
            is_biped=facts["is_biped"],
            foot_bodies=facts["foot_bodies"],
            added_armature=per_servo("added_armature", 0.0),
            trunk=model.body(facts.get("trunk", 1)).id,
            root_offset=np.array(facts.get("root_offset", [0.0, 0.0, 0.0])),
            has_chains=facts.get("has_chains", False),
            forward=facts["forward"],
            pose_source=facts["pose_source"],
            notes=notes_of(model),
        )


def is_prepared(model: Any) -> bool:
    return bool(_facts(model))


def notes_of(model: Any) -> list[Note]:
    """None for a model that was not prepared."""
    return [Note(*note) for note in _facts(model).get("notes", [])]


def write_facts(spec: Any, **facts: Any) -> None:
    spec.add_text(name=TEXT, data=json.dumps(facts))


def _facts(model: Any) -> dict[str, Any]:
    for index in range(model.ntext):
        if model.names[model.name_textadr[index] :].startswith(f"{TEXT}\0".encode()):
            start = model.text_adr[index]
            return json.loads(model.text_data[start : start + model.text_size[index] - 1])
    return {}
