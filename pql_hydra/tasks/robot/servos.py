"""The joints that a policy drives, and how its actions reach them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.robot_models.layout import Layout
from pql_hydra.tasks.base import MujocoTask

ACTION_HISTORY = 5  # actions, for delays
UNLIMITED = 1e3  # radians or metres, as the range of a joint that has none
ON_JOINT, SLIDE, HINGE = 0, 2, 3  # MuJoCo's numbers for a transmission, and for joints


class Servos:
    """Tensors have a column for each action. A joint's target is `scale` times its action: an
    angle from the default pose, a speed or a torque, as `modes` says. Other actuators hold the
    default pose."""

    state_names = ("past", "delay")

    def __init__(self, task: MujocoTask, default_qpos: np.ndarray, layout: Layout | None) -> None:
        self.physics, self.dt = task.physics, task.dt
        model = self.physics.model
        _require_joints(model)
        self.count = count = layout.num_driven if layout else model.nu
        every_joint = model.actuator_trnid[:, 0]
        self.joints = joints = every_joint[:count]
        self.names = [model.joint(joint).name for joint in joints]
        self.held_names = [model.joint(joint).name for joint in every_joint[count:]]
        #: For every actuator, the held ones too.
        self.modes, per_unit = _modes(model)
        self._per_unit = task.tensor(per_unit[:count])

        self.wheels = layout.wheels[:count] if layout else np.zeros(count, bool)
        self.has_wheels = bool(self.wheels.any())
        angle_at = model.jnt_qposadr[joints]
        self.angle_at = task.tensor(angle_at).long()
        self._speed_at = task.tensor(model.jnt_dofadr[joints]).long()
        self._wheel_at = task.tensor(angle_at[self.wheels]).long()
        self._posed_at = task.tensor(angle_at[~self.wheels]).long()
        self._posed_default = task.tensor(default_qpos[angle_at[~self.wheels]])
        self.default_pose = task.tensor(np.where(self.wheels, 0, default_qpos[angle_at]))
        rest = default_qpos[model.jnt_qposadr[every_joint]] * (self.modes == "position")
        self.rest_targets = rest
        rest = layout.rest_ctrl if layout else rest  # a servo with a lag counts from its default
        self._rest, self._held = task.tensor(rest[:count]), task.tensor((rest * per_unit)[count:])

        limited = model.jnt_limited[joints].astype(bool)
        self.ranges = np.where(limited[:, None], model.jnt_range[joints], [-UNLIMITED, UNLIMITED])
        self.low, self.high = task.tensor(self.ranges[:, 0]), task.tensor(self.ranges[:, 1])
        forces = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], np.inf)
        self.efforts = forces * abs(model.actuator_gear[:, 0])  # of every actuator
        self.torque_limits = task.tensor(self.efforts[:count])
        self._speeds = layout.speed_limits if layout else np.full(count, np.inf)
        self.speed_limits = task.tensor(self._speeds[:count])
        self._fastest = task.tensor(np.where(self.wheels, self._speeds[:count], np.inf))
        if (is_limited := np.isfinite(self._speeds)).any():
            self.physics.hold_speeds(every_joint[is_limited], self._speeds[is_limited])

        controls = abs(model.actuator_ctrlrange / per_unit[:, None]).max(1)
        widest = np.where(model.actuator_ctrllimited, controls, 1.0)[:count]
        half_range = np.where(limited, np.ptp(self.ranges, axis=1) / 2, 1.0)
        self.scale = task.tensor(np.where(self.modes[:count] == "position", half_range, widest))
        self.limit = 1.0  # at which actions are clipped

        self.delay = torch.zeros(task.num_envs, device=task.device)  # seconds
        self.past = self.delay.new_zeros(task.num_envs, ACTION_HISTORY, count)  # the newest first
        self._ages = self.dt * torch.arange(ACTION_HISTORY, device=task.device)

    @property
    def angles(self) -> Tensor:
        return self.physics.qpos[:, self.angle_at]

    @property
    def speeds(self) -> Tensor:
        return self.physics.qvel[:, self._speed_at]

    @property
    def deviations(self) -> Tensor:
        """Angles from the default pose. A wheel has no column, as its angle means nothing."""
        return self.physics.qpos[:, self._posed_at] - self._posed_default

    def controls(self, action: Tensor, offsets: Tensor | None = None) -> Tensor:
        """[N, nu]. Remembers `action`. A delay between two steps mixes their actions. `offsets`
        are added to the targets."""
        clipped = action.clamp(-self.limit, self.limit)
        self.past = torch.cat([clipped[:, None], self.past[:, :-1]], 1)
        shares = (1 - (self.delay[:, None] - self._ages).abs() / self.dt).clamp(min=0)
        targets = self._rest + self.scale * (shares[..., None] * self.past).sum(1)
        if offsets is not None:
            targets = targets + offsets
        if self.has_wheels:
            targets = targets.clamp(-self._fastest, self._fastest)
        return torch.cat([self._per_unit * targets, self._held.expand(len(action), -1)], 1)

    def unwind_wheels(self) -> None:
        """Or a fast wheel's angle would pass for an explosion."""
        if self.has_wheels:
            qpos = self.physics.qpos
            qpos.index_copy_(1, self._wheel_at, qpos[:, self._wheel_at] % (2 * math.pi))

    def clear(self, mask: Tensor) -> None:
        self.past = self.past.masked_fill(mask[:, None, None], 0.0)

    def deployment_facts(self) -> dict[str, Any]:
        model, count = self.physics.model, self.count
        joints, gears = model.actuator_trnid[:, 0], model.actuator_gear[:, 0]
        is_servo = self.modes != "torque"
        columns = {
            "joint_names": [model.joint(joint).name for joint in joints],
            "control_mode": self.modes.tolist(),
            "default_pose": [*self.default_pose.tolist(), *self.rest_targets[count:].tolist()],
            "stiffness": (0 - model.actuator_biasprm[:, 1] * gears**2 * is_servo).tolist(),
            "damping": (0 - model.actuator_biasprm[:, 2] * gears**2 * is_servo).tolist(),
            "torque_limit": _finite_or_none(self.efforts),
            "speed_limit": _finite_or_none(self._speeds),
            "armature": model.dof_armature[model.jnt_dofadr[joints]].tolist(),
        }
        return {
            **{key: values[:count] for key, values in columns.items()},
            "held_joints": {key: values[count:] for key, values in columns.items()},
            "wheels": [name for name, is_wheel in zip(self.names, self.wheels) if is_wheel],
            "action_scale": self.scale.tolist(),
            "action_limit": self.limit,
        }


def _require_joints(model: Any) -> None:
    if not model.nu:
        raise InputError("The model has no actuator, so there is nothing to drive.")
    for index, (joint, _) in enumerate(model.actuator_trnid):
        if model.actuator_trntype[index] != ON_JOINT or model.jnt_type[joint] not in (SLIDE, HINGE):
            name = model.actuator(index).name or f"number {index}"
            raise InputError(
                f"The actuator {name} is not on a hinge or a slide joint, and a RobotTask drives "
                "only those. A TermTask takes any actuator."
            )


def _modes(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """What each actuator's control sets, and the control for one unit of that at the joint."""
    modes, per_unit = [], []
    for index in range(model.nu):
        gain, gear = model.actuator_gainprm[index, 0], model.actuator_gear[index, 0]
        spring = damper = 0.0
        if model.actuator_biastype[index] > 0:
            spring, damper = -model.actuator_biasprm[index, 1:3]
        if spring > 0:
            modes.append("position")
            per_unit.append(gear * spring / gain)
        elif damper > 0:
            modes.append("velocity")
            per_unit.append(gear * damper / gain)
        else:
            modes.append("torque")
            per_unit.append(1 / (gear * gain))
    return np.array(modes), np.array(per_unit)


def _finite_or_none(values: np.ndarray) -> list[float | None]:
    return [x if math.isfinite(x) else None for x in values.tolist()]
