"""`params/deploy.yaml` and `exported/policy.onnx`.

The runner's versions differ in how they read `joint_ids`, a term's `params` and the output's name.
These files use only what they share.
"""

from __future__ import annotations

import math
from typing import Any, Mapping

import torch
import yaml
from tabulate import tabulate

from pql_hydra.core.agent import Agent
from pql_hydra.deployment.onnx_file import converted
from pql_hydra.deployment.unitree.graph import RunnerGraph
from pql_hydra.deployment.unitree.motors import motors_of
from pql_hydra.deployment.unitree.requirements import RUNNER_TERMS, require_runnable
from pql_hydra.envs.action_bounds import Limits
from pql_hydra.errors import InputError

COMMANDS = ("lin_vel_x", "lin_vel_y", "ang_vel_z")
HEADER = """\
# From python -m pql_hydra.export. Use it only with the policy.onnx that was written with it,
# which applies the observations' scales and order. stiffness and damping are in the motors' order,
# and other lists in that of joint_ids_map. A joint whose action has a scale of 0 is held still.
"""


class UnitreeFolder:
    """`limits` are where the task clipped actions, if within the agent's bounds. `motors` and `imu`
    are the command's keys, as typed."""

    def __init__(
        self,
        agent: Agent,
        content: Mapping[str, Any],
        limits: Limits | None,
        motors: str | None,
        imu: str | None,
    ) -> None:
        require_runnable(agent, content)
        self.spec, self.facts = agent.spec, agent.spec.facts
        self.limits = limits or Limits(self.spec.action_low, self.spec.action_high)
        self.motors, self.imu = motors_of(motors, self.facts), _quaternion(imu)
        self.graph = RunnerGraph(agent, len(self.motors), self.imu).eval()

    def files(self) -> dict[str, bytes]:
        """By their paths in the folder."""
        obs = 0.3 * torch.randn(1, self.graph.obs_dim, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            facts = {"test_obs": obs.tolist(), "test_action": self.graph(obs).tolist()}
        policy = converted(self.graph, {"obs": obs}, ["actions"], facts, any_batch=False)
        text = yaml.safe_dump(self._parameters(), default_flow_style=None, sort_keys=False)
        return {"exported/policy.onnx": policy, "params/deploy.yaml": (HEADER + text).encode()}

    def describe(self) -> str:
        """What the user must check against the robot."""
        rows: list[list[Any]] = []
        for column, (number, joint, *servo) in enumerate(self.motors):
            role = "driven" if column < self.spec.action_dim else "held"
            rows.append([number, joint or "(not in the model)", role, *servo])
        rows += [[number, "(no motor)", "limp", None, 0, 0] for number in self._unused_numbers()]
        headers = ["motor", "joint", "", "default angle", "stiffness", "damping"]
        return (
            "params/deploy.yaml and exported/policy.onnx.\n"
            f"{tabulate(sorted(rows), headers, floatfmt='.4g')}\n"
            "Check these indices against the robot, and that the IMU's orientation in the model's "
            f"root body is imu=[{','.join(f'{x:.4g}' for x in self.imu)}].\n"
            "No real robot has run such a folder: try it in simulation, and then on a harness."
        )

    def _unused_numbers(self) -> list[int]:
        used = {motor.number for motor in self.motors}
        return [number for number in range(max(used)) if number not in used]

    def _parameters(self) -> dict[str, Any]:
        size = len(self.motors) + len(self._unused_numbers())
        stiffness, damping = [0.0] * size, [0.0] * size
        for motor in self.motors:
            stiffness[motor.number], damping[motor.number] = motor.stiffness, motor.damping
        return {
            "joint_ids_map": [motor.number for motor in self.motors],
            "step_dt": self.facts["control_dt"],
            "stiffness": stiffness,
            "damping": damping,
            "default_joint_pos": [motor.angle for motor in self.motors],
            "commands": {"base_velocity": {"ranges": self._command_ranges()}},
            "actions": {"JointPositionAction": self._action()},
            "observations": {RUNNER_TERMS[x]: self._observation(x) for x in self.graph.widths},
        }

    def _command_ranges(self) -> dict[str, list[float]]:
        """The runner clamps its sticks to these. Each holds zero, so that letting go stops."""
        ranges = self.facts.get("command_ranges") or [(-x, x) for x in self.facts["max_command"]]
        return {x: [min(low, 0.0), max(high, 0.0)] for x, (low, high) in zip(COMMANDS, ranges)}

    def _action(self) -> dict[str, Any]:
        """The runner clips the target, and gives `last_action` unclipped, as the task does."""
        held = [0.0] * (len(self.motors) - self.spec.action_dim)
        scales, angles = [*self.facts["action_scale"], *held], [x.angle for x in self.motors]
        columns = zip(angles, scales, [*self.limits.low, *held], [*self.limits.high, *held])
        return {
            "scale": scales,
            "offset": angles,
            "clip": [[at + scale * low, at + scale * high] for at, scale, low, high in columns],
            "joint_ids": None,
        }

    def _observation(self, name: str) -> dict[str, Any]:
        params = {
            "command": {"command_name": "base_velocity"},
            "clock": {"period": self.facts["gait_period"]},
        }
        return {
            "params": params.get(name, {}),
            "clip": None,
            "scale": [1.0] * self.graph.widths[name],
            "history_length": self.graph.history,
        }


def _quaternion(text: str | None) -> list[float]:
    try:
        numbers = [float(x) for x in (text or "1,0,0,0").strip("[]").split(",")]
    except ValueError:
        numbers = []
    norm = math.hypot(*numbers)
    if len(numbers) != 4 or not abs(norm - 1) < 0.01:
        raise InputError(f"imu={text}: must be a unit quaternion, [w,x,y,z].")
    return [x / norm for x in numbers]
