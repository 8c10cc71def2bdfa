"""A stand-in for the C++ runner in `deploy/` of unitree_rl_lab (e72a072) and unitree_rl_mjlab
(5b7e396), written from what that source does. It imports nothing of pql_hydra. Where the two
differ, it takes only what both would."""

from collections import deque
from pathlib import Path

import numpy as np
import onnxruntime
import yaml

MOTORS = 35  # in a low-level message


class Runner:
    def __init__(self, folder):
        self.cfg = cfg = yaml.safe_load(Path(folder, "params/deploy.yaml").read_text())
        self.session = onnxruntime.InferenceSession(str(Path(folder, "exported/policy.onnx")))
        (given,), output = self.session.get_inputs(), self.session.get_outputs()[0]
        self.ids, self.shape = cfg["joint_ids_map"], given.shape
        assert (given.name, output.name) == ("obs", "actions")
        assert given.shape[0] == 1 and output.shape == [1, len(self.ids)]
        assert list(cfg["actions"]) == ["JointPositionAction"]
        assert cfg["actions"]["JointPositionAction"]["joint_ids"] is None
        assert all("params" in term for term in cfg["observations"].values())
        # What the state before this one left in the command.
        self.kp, self.kd, self.q = np.full((3, MOTORS), np.nan)

    def enter(self, state):
        """`state` has the IMU's `quaternion` and `gyroscope`, `q` and `dq` by motor, and the sticks
        `ly`, `lx` and `rx`."""
        for i, stiffness in enumerate(self.cfg["stiffness"]):
            self.kp[i], self.kd[i] = stiffness, self.cfg["damping"][i]
        self.phase, self.action, self.buffers = np.float32(0), np.zeros(len(self.ids)), {}
        for name, term in self.cfg["observations"].items():
            length = term["history_length"]
            self.buffers[name] = deque([self.read(name, state)] * length, length)

    def step(self, state):
        """The target of each motor."""
        for name, buffer in self.buffers.items():
            buffer.append(self.read(name, state))
        obs = np.concatenate([entry for buffer in self.buffers.values() for entry in buffer])
        inputs = {"obs": obs.astype(np.float32).reshape(self.shape)}
        self.action = self.session.run(["actions"], inputs)[0][0]
        term = self.cfg["actions"]["JointPositionAction"]
        for i, motor in enumerate(self.ids):
            self.q[motor] = self.action[i] * term["scale"][i] + term["offset"][i]
            if term["clip"] is not None:
                self.q[motor] = np.clip(self.q[motor], *term["clip"][i])
        return self.q.copy()

    def read(self, name, state):
        term = self.cfg["observations"][name]
        value = np.array(getattr(self, name)(state, term["params"]))
        if term["clip"] is not None:
            value = value.clip(*term["clip"])
        assert len(term["scale"]) == len(value)
        return value * term["scale"]

    def base_ang_vel(self, state, params):
        return state["gyroscope"]

    def projected_gravity(self, state, params):
        w, x, y, z = state["quaternion"]
        return [2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1]

    def joint_pos_rel(self, state, params):
        return state["q"][self.ids] - self.cfg["default_joint_pos"]

    def joint_vel_rel(self, state, params):
        return state["dq"][self.ids]

    def last_action(self, state, params):
        return self.action

    def velocity_commands(self, state, params):
        ranges = self.cfg["commands"]["base_velocity"]["ranges"]
        sticks = {"lin_vel_x": state["ly"], "lin_vel_y": -state["lx"], "ang_vel_z": -state["rx"]}
        return [np.clip(stick, *ranges[name]) for name, stick in sticks.items()]

    def gait_phase(self, state, params):
        self.phase = (self.phase + np.float32(self.cfg["step_dt"] / params["period"])) % 1
        return [np.sin(2 * np.pi * self.phase), np.cos(2 * np.pi * self.phase)]
