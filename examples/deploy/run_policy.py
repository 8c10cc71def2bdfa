"""Runs an exported Velocity or Track policy in plain MuJoCo, from the file's own metadata.

    pip install mujoco onnxruntime
    python run_policy.py policy.onnx robot.mjb

robot.mjb is from `export out_model=robot.mjb`. An MJCF scene of your own can take its place.
On a robot, keep `Policy` or `ClipPolicy`, and replace `Simulation`.
"""

from __future__ import annotations

import argparse
import copy
import json
import sys
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnxruntime

READINGS = ("velocity", "spin", "gravity", "joint_angles", "joint_speeds")
WORKED_OUT = ("command", "clock", "action", "unclipped_action")
FROM_THE_CLIP = ("joint_errors", "orientation_error", "clip_base", "clip_speeds", "clip_ahead")
# For a file that does not have these keys.
DEFAULTS: dict[str, Any] = {
    "held_joints": {},
    "passive_joints": {},
    "wheels": [],
    "base_offset": [0, 0, 0],
    "gait_commands": [1, 1, 1],
    "heading_gain": None,
}
USE_EXPORTED = "Export with out_model=robot.mjb, and give that file."


class Unusable(Exception):
    """The policy or the model is not one that this program can run."""


class Policy:
    """Named readings in, joint targets out: angles, or speeds for wheels."""

    def __init__(self, path: str, readings: tuple[str, ...] = READINGS) -> None:
        if not Path(path).is_file():
            raise Unusable(f"There is no policy file {path}.")
        try:
            self.session = onnxruntime.InferenceSession(path)
            texts = self.session.get_modelmeta().custom_metadata_map
            self.meta = meta = {**DEFAULTS, **{key: json.loads(x) for key, x in texts.items()}}
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise Unusable(f"{path} is not a file from pql_hydra.export: {error}") from None
        if meta.keys().isdisjoint({"max_command", "clips"}):
            raise Unusable(f"{path} is not an exported policy of task=Velocity or Track.")
        seen = {term["name"] for term in meta["observation_layout"]}
        if missing := seen - {*readings, *WORKED_OUT, *FROM_THE_CLIP}:
            raise Unusable(
                f"The policy observes {', '.join(sorted(missing))}, for which there is no reading. "
                "Add one to read_sensors and READINGS, or distill a student that does without."
            )
        meta.setdefault("speed_limit", [None] * len(meta["joint_names"]))
        meta.setdefault("command_ranges", [[-x, x] for x in meta.get("max_command", ())])
        self.is_wheel = np.isin(meta["joint_names"], meta["wheels"])
        self.fastest = np.where(self.is_wheel, [x or np.inf for x in meta["speed_limit"]], np.inf)
        self.reset()
        if not np.allclose(self.run(meta["test_obs"])["action"], meta["test_action"], atol=1e-3):
            raise Unusable(f"This onnxruntime does not give the test action in {path}.")

    def reset(self) -> None:
        self.action = self.unclipped_action = np.zeros(len(self.meta["joint_names"]))
        self.state = np.zeros(self.meta.get("state_size", 0))
        self.steps = 0
        self.frames: list[dict[str, np.ndarray]] = []  # the newest first

    def run(self, obs: Any) -> dict[str, np.ndarray]:
        """The file's outputs, by name, for a batch of one."""
        inputs = {"obs": np.array(obs, np.float32)}
        if self.state.size:
            inputs["state"] = np.array([self.state], np.float32)
        outputs = zip(self.session.get_outputs(), self.session.run(None, inputs))
        return {output.name: rows[0] for output, rows in outputs}

    def clock(self, command: np.ndarray) -> np.ndarray:
        meta = self.meta
        stops = meta["observation_settings"].get("clock", {}).get("stops", True)
        if stops and np.linalg.norm(command * meta["gait_commands"]) <= 0.1:
            return np.zeros(2)
        angle = 2 * np.pi * self.steps * meta["control_dt"] / meta["gait_period"]
        return np.array([np.sin(angle), np.cos(angle)])

    def targets(self, readings: dict[str, np.ndarray], command: np.ndarray) -> np.ndarray:
        """Joints are those of meta["joint_names"], in that order, in the readings too."""
        command = np.array(command)
        terms = {**readings, "command": command, "clock": self.clock(command)}
        return self.targets_around(self.meta["default_pose"], terms)

    def targets_around(self, centre: Any, terms: dict[str, np.ndarray]) -> np.ndarray:
        meta, frame = self.meta, {name: np.array(value) for name, value in terms.items()}
        frame.update(action=self.action, unclipped_action=self.unclipped_action)
        frame["joint_angles"] = (frame["joint_angles"] - meta["default_pose"])[~self.is_wheel]
        self.frames = [frame, *(self.frames or [frame] * meta["history"])][: meta["history"]]
        obs = [
            self.frames[term["age"]][term["name"]]
            * meta["observation_settings"][term["name"]].get("scale", 1.0)
            for term in meta["observation_layout"]
        ]
        outputs = self.run([np.concatenate(obs)])
        self.action = outputs["action"]
        self.unclipped_action = outputs.get("unclipped_action", self.action)
        self.state = outputs.get("next_state", self.state)
        self.steps += 1
        targets = centre + self.action * meta["action_scale"]
        return targets.clip(-self.fastest, self.fastest)


class ClipPolicy:
    """A policy of task=Track, on one of its clips. It also needs the reading `orientation`, the
    root's quaternion. The clip is turned to the heading that the robot has at the first step."""

    def __init__(self, policy: Policy, clip: dict[str, Any]) -> None:
        self.policy, self.clip, self.last = policy, clip, len(clip["joint_angles"]) - 1
        self.upright = rotation(policy.meta["base_pose"][3:])
        self.turn = np.eye(3)

    def at(self, key: str, ahead: int) -> np.ndarray:
        return np.array(self.clip[key][min(self.policy.steps + ahead, self.last)])

    def targets(self, readings: dict[str, np.ndarray]) -> np.ndarray:
        policy, meta, upright = self.policy, self.policy.meta, self.upright
        actual, wanted = rotation(readings["orientation"]), rotation(self.at("base_quaternion", 0))
        if policy.steps == 0:
            self.turn = heading_between(wanted, actual)
        error = np.zeros(4)  # as a quaternion, in the root's frame
        mujoco.mju_mat2Quat(error, (actual.T @ self.turn @ wanted).ravel())
        to_base = upright @ rotation(self.at("base_quaternion", 1)).T
        base = [
            self.at("base_position", 1)[2:],
            to_base @ self.at("base_velocity", 1),
            upright @ self.at("base_angular_velocity", 1),
            to_base @ [0, 0, -1],
        ]
        angles, speeds = self.at("joint_angles", 1), self.at("joint_speeds", 1)
        seconds = meta["observation_settings"].get("clip_ahead", {}).get("seconds", 0)
        terms = {
            "joint_errors": (angles - readings["joint_angles"]) * ~policy.is_wheel,
            "orientation_error": upright @ error[1:] * np.copysign(2, error[0]),
            "clip_base": np.concatenate(base),
            "clip_speeds": speeds,
            "clip_ahead": self.at("joint_angles", 1 + round(seconds / meta["control_dt"])) - angles,
        }
        centre = np.where(policy.is_wheel, speeds, angles)
        return policy.targets_around(centre, {**readings, **terms})


def of_every_servo(meta: dict[str, Any], key: str) -> list[Any]:
    """For the joints that the policy drives, and then for those that are held still."""
    return meta[key] + meta["held_joints"].get(key, [])


def load_model(path: str, meta: dict[str, Any]) -> Any:
    if not Path(path).is_file():
        raise Unusable(f"There is no model file {path}.")
    if path.lower().endswith(".urdf"):
        raise Unusable(f"A URDF has no floor, servos or free joint. {USE_EXPORTED}")
    spec = None
    try:
        if path.lower().endswith(".mjb"):
            model = mujoco.MjModel.from_binary_path(path)
        else:
            spec = mujoco.MjSpec.from_file(path)
            for number, joint in enumerate(spec.joints):
                joint.name = joint.name or f"_joints_{number}"  # as in training
            model = spec.compile()
    except ValueError as error:
        raise Unusable(f"Cannot load {path}: {error}".strip()) from None
    names = [model.joint(joint).name for joint in range(model.njnt)]
    wanted = of_every_servo(meta, "joint_names")
    if missing := [name for name in (*wanted, *meta["passive_joints"]) if name not in names]:
        raise Unusable(
            f"The policy drives joints that {path} lacks: {', '.join(missing)}. "
            f"It has: {', '.join(names)}."
        )
    if model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE.value:
        raise Unusable(f"The robot's free joint must be the first joint in {path}. {USE_EXPORTED}")
    if spec is not None:
        return with_servos(spec, model, meta)
    if [model.actuator(index).name for index in range(model.nu)] != wanted:
        raise Unusable(f"{path} was not exported with this policy. {USE_EXPORTED}")
    return model


def with_servos(spec: Any, model: Any, meta: dict[str, Any]) -> Any:
    """A scene of your own, with the servos that the policy was trained on, and a floor."""
    if "control_mode" in meta:  # without it, training dropped these too
        dynamics = ("dyntype", "delay", "armature", "damping", "dampingpoly")
        if any(getattr(model, f"actuator_{name}").any() for name in dynamics):
            raise Unusable(f"New servos would lose the actuators' own dynamics. {USE_EXPORTED}")
    for part in (*spec.sensors, *spec.actuators):
        spec.delete(part)
    for key in spec.keys:
        key.ctrl, key.act = [], []
    columns = ("joint_names", "stiffness", "damping", "torque_limit", "armature")
    for name, kp, kv, limit, armature in zip(*(of_every_servo(meta, key) for key in columns)):
        servo = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        if kp:
            servo.set_to_position(kp=kp, kv=kv)
        else:
            servo.set_to_velocity(kv=kv)
        servo.gear[0], servo.ctrllimited, servo.inheritrange = 1, False, 0
        servo.forcelimited, servo.forcerange = limit is not None, [-(limit or 0), limit or 0]
        spec.joint(name).armature, spec.joint(name).actfrclimited = armature, False
    has_plane = any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms)
    if not has_plane and floor_under(model, meta) is None:
        floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        floor.contype, floor.conaffinity, floor.condim, floor.priority = 255, 255, 3, 1000
    option = spec.option
    option.timestep, option.integrator = meta["physics_dt"], mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.iterations, option.ls_iterations, option.impratio = 10, 20, max(option.impratio, 10)
    return spec.compile()


def floor_under(model: Any, meta: dict[str, Any]) -> np.ndarray | None:
    """The point of the scene that is under the robot, where its file puts it."""
    data = mujoco.MjData(model)
    x, y, z = (model.key_qpos[0] if model.nkey else model.qpos0)[:3]
    above = np.array([x, y, z + meta["base_pose"][2]])
    data.qpos[2] = z + 100  # out of the ray's way
    mujoco.mj_kinematics(model, data)
    hit = np.zeros(1, np.int32)
    while (depth := mujoco.mj_ray(model, data, above, [0, 0, -1], None, True, -1, hit)) >= 0:
        above[2] -= depth + 1e-6
        if model.geom_contype[hit] or model.geom_conaffinity[hit]:  # and is not only drawn
            return above
    return None


def rotation(quaternion: Any) -> np.ndarray:
    matrix = np.zeros((3, 3))
    mujoco.mju_quat2Mat(matrix.ravel(), np.array(quaternion))
    return matrix


def heading_between(clip: np.ndarray, robot: np.ndarray) -> np.ndarray:
    """The rotation about z that takes one orientation nearest to the other, all as matrices."""
    between = robot @ clip.T
    angle = np.arctan2(between[1, 0] - between[0, 1], between[0, 0] + between[1, 1])
    return rotation([np.cos(angle / 2), 0, 0, np.sin(angle / 2)])


class Simulation:
    """The robot. The base's frame is the world's when the robot is in its default pose."""

    def __init__(self, path: str, meta: dict[str, Any]) -> None:
        self.meta, self.model = meta, load_model(path, meta)
        self.data = mujoco.MjData(self.model)
        self.upright = rotation(meta["base_pose"][3:])
        floor = floor_under(self.model, meta)
        self.floor = np.zeros(3) if floor is None else floor
        # From a root with no mass to the trunk. The exported model's root has been moved there.
        self.offset = np.zeros(3) if path.lower().endswith(".mjb") else meta["base_offset"]
        speeds = zip(of_every_servo(meta, "joint_names"), of_every_servo(meta, "speed_limit"))
        self.speed_limits = np.full(self.model.nv, np.inf)
        for name, limit in speeds:
            self.speed_limits[self.model.joint(name).dofadr] = limit or np.inf

    def reset(self) -> None:
        """The default pose, a little above the floor."""
        meta, data = self.meta, self.data
        mujoco.mj_resetData(self.model, data)
        data.qpos[:7] = meta["base_pose"]
        data.qpos[:3] = 1.05 * data.qpos[:3] - self.upright @ self.offset
        data.qpos[:3] += self.floor
        servos = zip(of_every_servo(meta, "joint_names"), of_every_servo(meta, "default_pose"))
        for name, position in (*servos, *meta["passive_joints"].items()):
            data.joint(name).qpos = position

    def take_pose(self, data: Any, clip: dict[str, Any], step: int) -> None:
        """Puts `data` in the clip's state."""
        meta, to_world = self.meta, rotation(clip["base_quaternion"][step])
        spin, arm = clip["base_angular_velocity"][step], np.array(self.offset)
        data.qpos[:3] = self.floor + clip["base_position"][step] - to_world @ arm
        data.qpos[3:7] = clip["base_quaternion"][step]
        data.qvel[:6] = [*(clip["base_velocity"][step] - to_world @ np.cross(spin, arm)), *spin]
        for index, name in enumerate(meta["joint_names"]):
            data.joint(name).qpos = clip["joint_angles"][step][index]
            data.joint(name).qvel = clip["joint_speeds"][step][index]
        for name, rows in clip["passive_joints"].items():
            data.joint(name).qpos = rows[step]

    def step(self, targets: np.ndarray) -> None:
        meta, model, data = self.meta, self.model, self.data
        data.ctrl[:] = [*targets, *meta["held_joints"].get("default_pose", [])]
        # An exported servo with a lag counts from its default angle, which is in its bias.
        data.ctrl -= model.actuator_biasprm[:, 0] / model.actuator_gainprm[:, 0]
        for _ in range(round(meta["control_dt"] / meta["physics_dt"])):
            mujoco.mj_step(model, data)
            self.limit_speeds()

    def limit_speeds(self) -> None:
        """MuJoCo does not. As in training, the base takes up the momentum that the joints lose."""
        model, data = self.model, self.data
        change = data.qvel.clip(-self.speed_limits, self.speed_limits) - data.qvel
        if change.any():
            base_rows = np.zeros((6, model.nv))  # of the mass matrix
            for row, unit in zip(base_rows, np.eye(6, model.nv)):
                mujoco.mj_mulM(model, data, row, unit)
            change[:6] = -np.linalg.solve(base_rows[:, :6], base_rows @ change)
            data.qvel += change
            mujoco.mj_integratePos(model, data.qpos, change, model.opt.timestep)

    def to_base(self) -> np.ndarray:
        """The rotation of a vector from the world's frame to the base's."""
        return self.upright @ rotation(self.data.qpos[3:7]).T

    def read_sensors(self) -> dict[str, np.ndarray]:
        data, to_base = self.data, self.to_base()
        spin = self.upright @ data.qvel[3:6]
        joints = [data.joint(name) for name in self.meta["joint_names"]]
        return {
            "velocity": to_base @ data.qvel[:3] + np.cross(spin, self.upright @ self.offset),
            "spin": spin,
            "gravity": to_base @ [0, 0, -1],
            "joint_angles": np.concatenate([joint.qpos for joint in joints]),
            "joint_speeds": np.concatenate([joint.qvel for joint in joints]),
        }


def episode(robot: Simulation, policy: Policy, random: np.random.Generator, steps: int) -> float:
    """The mean tracking error, under commands drawn as in training."""
    meta, errors = policy.meta, []
    low, high = np.array(meta["command_ranges"]).T
    robot.reset()
    policy.reset()
    readings = robot.read_sensors()
    for step in range(steps):
        if step == 0 or random.random() < meta["control_dt"] / 8:
            command = random.uniform(low, high, 3) * (random.random() > 0.1)
            has_heading = meta["heading_gain"] and command.any()
            heading = random.uniform(-np.pi, np.pi) if has_heading else None
        if heading is not None:
            x, y, _ = robot.to_base()[0]  # where it faces
            angle = (heading - np.arctan2(y, x) + np.pi) % (2 * np.pi) - np.pi
            command[2] = np.clip(meta["heading_gain"] * angle, low[2], high[2])
        robot.step(policy.targets(readings, command))
        readings = robot.read_sensors()
        errors.append(np.linalg.norm(command[:2] - readings["velocity"][:2]))
    return float(np.mean(errors))


def clip_episode(robot: Simulation, policy: Policy, clip: dict[str, Any]) -> float:
    """The mean distance of the bodies from the clip's, once that has the base's planar position
    and heading. A fall does not end it."""
    model, data, follower = robot.model, robot.data, ClipPolicy(policy, clip)
    robot.reset()
    policy.reset()
    wanted, errors = copy.copy(data), []
    robot.take_pose(data, clip, 0)
    data.qpos[2] += clip["start_lift"]
    bodies = np.flatnonzero(model.body_rootid == model.jnt_bodyid[0])
    for step in range(1, follower.last + 1):
        robot.step(follower.targets({**robot.read_sensors(), "orientation": data.qpos[3:7]}))
        robot.take_pose(wanted, clip, step)
        mujoco.mj_kinematics(model, wanted)
        turn = heading_between(rotation(wanted.qpos[3:7]), rotation(data.xquat[bodies[0]]))
        ours, theirs = (x.xpos[bodies] - x.xpos[bodies[0]] * [1, 1, 0] for x in (data, wanted))
        errors.append(np.linalg.norm(theirs @ turn.T - ours, axis=1).mean())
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
        robot = Simulation(args.model, policy.meta)
    except Unusable as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    if clips := policy.meta.get("clips"):  # each is run once, as nothing in it is random
        errors = [clip_episode(robot, policy, clip) for clip in clips]
        print(json.dumps({"mean_pose_error": np.mean(errors), "episodes": len(errors)}))
        return
    random = np.random.default_rng(0)
    errors = [episode(robot, policy, random, args.steps) for _ in range(args.episodes)]
    print(json.dumps({"mean_tracking_error": np.mean(errors), "episodes": len(errors)}))


if __name__ == "__main__":
    main()
