"""Runs an exported Velocity policy in plain MuJoCo, from the file's own metadata.

    pip install mujoco onnxruntime
    python run_policy.py policy.onnx robot.xml

On a robot, replace `read_sensors` and the line that sets `data.ctrl`.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnxruntime

READINGS = ("velocity", "spin", "gravity", "joint_angles", "joint_speeds")
WORKED_OUT = ("command", "clock", "action", "unclipped_action")


class Unusable(Exception):
    """The policy or the model is not one that this program can run."""


class Policy:
    """Named readings in, joint targets out."""

    def __init__(self, path: str, readings: tuple[str, ...] = READINGS) -> None:
        if not Path(path).is_file():
            raise Unusable(f"There is no policy file {path}.")
        try:
            self.session = onnxruntime.InferenceSession(path)
            texts = self.session.get_modelmeta().custom_metadata_map
            self.meta = {key: json.loads(text) for key, text in texts.items()}
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise Unusable(f"{path} is not a file from pql_hydra.export: {error}") from None
        if not {"max_command", "joint_names", "observation_layout"} <= self.meta.keys():
            raise Unusable(f"{path} is not an exported policy of task=Velocity.")
        seen = {term["name"] for term in self.meta["observation_layout"]}
        if missing := seen - {*readings, *WORKED_OUT}:
            raise Unusable(
                f"The policy observes {', '.join(sorted(missing))}, for which there is no reading. "
                "Add one to read_sensors and READINGS, or distill a student that does without."
            )
        action = self.run(self.meta["test_obs"])[0]
        if not np.allclose(action, self.meta["test_action"], atol=1e-3):
            raise Unusable(f"This onnxruntime does not give the test action in {path}.")
        self.reset()

    def run(self, obs: Any) -> list[np.ndarray]:
        """`action` and, if the file clips it, `unclipped_action`."""
        return self.session.run(None, {"obs": np.array(obs, np.float32)})

    def reset(self) -> None:
        self.action = self.unclipped_action = np.zeros(len(self.meta["joint_names"]))
        self.steps = 0
        self.frames: list[dict[str, np.ndarray]] = []  # the newest first

    def targets(self, readings: dict[str, np.ndarray], command: np.ndarray) -> np.ndarray:
        meta = self.meta
        angle = 2 * np.pi * self.steps * meta["control_dt"] / meta["gait_period"]
        clock = np.array([np.sin(angle), np.cos(angle)]) * (np.linalg.norm(command) > 0.1)
        frame = {**readings, "command": command, "clock": clock, "action": self.action}
        frame["unclipped_action"] = self.unclipped_action
        frame["joint_angles"] = readings["joint_angles"] - meta["default_pose"]
        self.frames = [frame, *(self.frames or [frame] * meta["history"])][: meta["history"]]
        obs = [
            self.frames[term["age"]][term["name"]]
            * meta["observation_settings"][term["name"]].get("scale", 1.0)
            for term in meta["observation_layout"]
        ]
        outputs = self.run([np.concatenate(obs)])
        self.action, self.unclipped_action = outputs[0][0], outputs[-1][0]
        self.steps += 1
        return meta["default_pose"] + self.action * meta["action_scale"]


def load_robot(path: str, joint_names: list[str]) -> Any:
    if not Path(path).is_file():
        raise Unusable(f"There is no model file {path}.")
    try:
        spec = mujoco.MjSpec.from_file(path)
        for number, joint in enumerate(spec.joints):
            joint.name = joint.name or f"_joints_{number}"  # as in training
        model = spec.compile()
    except ValueError as error:
        raise Unusable(f"Cannot load {path}: {error}".strip()) from None
    names = [joint.name for joint in spec.joints]
    if missing := [name for name in joint_names if name not in names]:
        raise Unusable(
            f"The policy drives joints that {path} lacks: {', '.join(missing)}. "
            f"It has: {', '.join(names)}."
        )
    if model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE.value:
        raise Unusable(f"The robot's free joint must be the first joint in {path}.")
    return spec


def build_model(path: str, meta: dict[str, Any]) -> Any:
    """The robot, with the servos that the policy was trained on, on a floor."""
    spec = load_robot(path, meta["joint_names"])
    for part in (*spec.sensors, *spec.actuators):
        spec.delete(part)
    for key in spec.keys:
        key.ctrl, key.act = [], []
    columns = ("joint_names", "stiffness", "damping", "torque_limit", "armature")
    for name, kp, kv, limit, armature in zip(*(meta[column] for column in columns)):
        servo = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        servo.set_to_position(kp=kp, kv=kv)
        servo.gear[0], servo.ctrllimited, servo.inheritrange = 1, False, 0
        servo.forcelimited, servo.forcerange = limit is not None, [-(limit or 0), limit or 0]
        spec.joint(name).armature = armature
    if not any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms):
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            size=[0, 0, 1],
            contype=255,
            conaffinity=255,
            condim=3,
            priority=1000,
        )
    option = spec.option
    option.timestep, option.integrator = meta["physics_dt"], mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.iterations, option.ls_iterations, option.impratio = 10, 20, max(option.impratio, 10)
    return spec.compile()


def read_sensors(data: Any, meta: dict[str, Any]) -> dict[str, np.ndarray]:
    """The base's frame is the world's when the robot is in its default pose."""
    turn, upright = np.zeros((2, 3, 3))
    mujoco.mju_quat2Mat(turn.ravel(), data.qpos[3:7])
    mujoco.mju_quat2Mat(upright.ravel(), np.array(meta["base_pose"][3:]))
    to_base, joints = upright @ turn.T, [data.joint(name) for name in meta["joint_names"]]
    return {
        "velocity": to_base @ data.qvel[:3],
        "spin": upright @ data.qvel[3:6],
        "gravity": to_base @ [0, 0, -1],
        "joint_angles": np.concatenate([joint.qpos for joint in joints]),
        "joint_speeds": np.concatenate([joint.qvel for joint in joints]),
    }


def episode(model: Any, policy: Policy, random: np.random.Generator, steps: int) -> float:
    """The mean tracking error, under commands drawn as in training."""
    data, meta, errors = mujoco.MjData(model), policy.meta, []
    data.qpos[:7] = meta["base_pose"]
    data.qpos[2] *= 1.05
    for name, angle in zip(meta["joint_names"], meta["default_pose"]):
        data.joint(name).qpos = angle
    policy.reset()
    readings = read_sensors(data, meta)
    for step in range(steps):
        if step == 0 or random.random() < meta["control_dt"] / 8:
            command = random.uniform(-1, 1, 3) * meta["max_command"] * (random.random() > 0.1)
        data.ctrl[:] = policy.targets(readings, command)
        mujoco.mj_step(model, data, round(meta["control_dt"] / meta["physics_dt"]))
        readings = read_sensors(data, meta)
        errors.append(np.linalg.norm(command[:2] - readings["velocity"][:2]))
    return float(np.mean(errors))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("policy")
    parser.add_argument("model")
    parser.add_argument("--episodes", type=int, default=64)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    if min(args.episodes, args.steps) < 1:
        parser.error("--episodes and --steps must be at least 1")
    try:
        policy = Policy(args.policy)
        model = build_model(args.model, policy.meta)
    except Unusable as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    random = np.random.default_rng(0)
    errors = [episode(model, policy, random, args.steps) for _ in range(args.episodes)]
    print(json.dumps({"mean_tracking_error": np.mean(errors), "episodes": len(errors)}))


if __name__ == "__main__":
    main()
