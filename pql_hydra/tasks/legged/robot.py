"""What the terms of a legged task read: the robot's state, in its own frame."""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import Physics
from pql_hydra.tasks.legged.terrain import LEVELS, Ground
from pql_hydra.tasks.term_task import TermTask

REMEMBERED = 5  # actions, for delays
MAX_SPIN = 15.0  # rad/s, as for Ant
PERIOD = 2.6  # of the gait, in units of √(height / g)
REWARDS = "pql_hydra.tasks.legged.rewards"
WIDEST_ACTION = 0.7  # radians from the default pose


class LeggedTask(TermTask):
    """Runs a model from `scene.prepare`. An action in ±1 sets each servo's target around the
    default pose. Forward is the world's x axis in that pose."""

    action_limit = 1.0

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        self.ground = Ground.of(physics.model, physics.device)
        super().__init__(physics, terms)
        model, worlds = physics.model, self.num_envs
        joints = model.actuator_trnid[:, 0]
        self.action_low, self.action_high = [-1.0] * len(joints), [1.0] * len(joints)
        self.joint_names = [model.joint(joint).name for joint in joints]
        self.height = float(model.numeric("_height").data[0])  # of the centre of mass, standing
        self.mass = float(model.body_subtreemass[1])
        self.weight_moment = self.mass * 9.81 * self.height
        self.base_height = float(model.key_qpos[0, 2])
        self.default_qpos = self.tensor(model.key_qpos[0])
        self._angle_at = self.tensor(model.jnt_qposadr[joints]).long()
        self._speed_at = self.tensor(model.jnt_dofadr[joints]).long()
        self.default_pose = self.default_qpos[self._angle_at]
        ranges = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-1e3, 1e3])
        self.joint_low, self.joint_high = self.tensor(ranges[:, 0]), self.tensor(ranges[:, 1])
        efforts = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], np.inf)
        reach = np.minimum(efforts, self.weight_moment) / model.actuator_gainprm[:, 0]
        scale = np.minimum(reach.clip(0.3, WIDEST_ACTION), np.ptp(ranges, axis=1) / 2)
        self.action_scale = self.tensor(scale)

        prefixes = ("foot_framepos", "foot_framelinvel", "foot_contact", "any_contact", "torque")
        self._at = {prefix: self.sensor_columns(prefix) for prefix in prefixes}
        names = [model.sensor(i).name.split("_") for i in range(model.nsensor)]
        owners = [int(name[2]) for name in names if name[:2] == ["foot", "contact"]]
        self.num_feet = 1 + max(owners)
        self._foot_of = self.tensor(np.eye(self.num_feet)[owners])
        stance = self._standing_feet()
        self._foot_rest = self.tensor(stance[:, 2])
        self._foot_phase = self.tensor(_alternating(stance, self.height))
        self.gait_period = PERIOD * math.sqrt(self.height / 9.81)

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(worlds, *shape, device=self.device)

        self.command = zeros(3)  # forward and left in m/s, and turning in rad/s
        self.air_time, self.contact_time = zeros(self.num_feet), zeros(self.num_feet)
        self.phase = zeros()  # of the gait, from 0 to 1
        self.travel = zeros(2)  # metres in this episode: along the command, and commanded
        self.delay = zeros()  # seconds
        self.parameters = zeros(0)  # of each world's own physics, for the critics
        self._past = zeros(REMEMBERED, len(joints))
        self._ages = self.dt * torch.arange(REMEMBERED, device=self.device)
        self.level = zeros().long()
        self._world = torch.arange(worlds, device=self.device)
        self._down = self.tensor([0.0, 0.0, -1.0])

    @property
    def orientation(self) -> Tensor:
        """[N, 4]: the base's turn from the default pose."""
        upright = rotations.inverse(self.default_qpos[3:7])
        return rotations.product(self.physics.qpos[:, 3:7], upright)

    @property
    def velocity(self) -> Tensor:
        return rotations.rotated(rotations.inverse(self.orientation), self.physics.qvel[:, :3])

    @property
    def spin(self) -> Tensor:
        return rotations.rotated(self.default_qpos[3:7], self.physics.qvel[:, 3:6])

    @property
    def gravity(self) -> Tensor:
        return rotations.rotated(rotations.inverse(self.orientation), self._down)

    @property
    def joint_angles(self) -> Tensor:
        return self.physics.qpos[:, self._angle_at]

    @property
    def joint_speeds(self) -> Tensor:
        return self.physics.qvel[:, self._speed_at]

    @property
    def torques(self) -> Tensor:
        return self._sensed("torque")

    @property
    def foot_contacts(self) -> Tensor:
        """[N, feet] bool."""
        return (self._sensed("foot_contact")[:, :, None] * self._foot_of).sum(1) > 0

    @property
    def other_contacts(self) -> Tensor:
        """[N] bool: something besides a foot is on the ground."""
        return self._sensed("any_contact")[:, 0] > self._sensed("foot_contact").sum(1)

    @property
    def foot_heights(self) -> Tensor:
        """[N, feet]: above the ground, and zero when standing."""
        feet = self._sensed("foot_framepos").unflatten(1, (-1, 3))
        return feet[..., 2] - self._foot_rest - self.ground_height(feet[..., :2])

    @property
    def foot_velocities(self) -> Tensor:
        """[N, feet, 3], in the world's frame."""
        return self._sensed("foot_framelinvel").unflatten(1, (-1, 3))

    @property
    def moving(self) -> Tensor:
        """[N] bool: there is a command to follow."""
        return self.command.norm(dim=1) > 0.1

    @property
    def swing(self) -> Tensor:
        """[N, feet]: how far up the gait wants each foot, from 0 to 1."""
        wave = (2 * math.pi * (self.phase[:, None] + self._foot_phase)).sin()
        return wave.clamp(min=0) * self.moving[:, None]

    @property
    def clearance(self) -> Tensor:
        """[N]: the base's height above the ground, less what it is when standing."""
        qpos = self.physics.qpos
        return qpos[:, 2] - self.base_height - self.ground_height(qpos[:, :2])

    def ground_height(self, xy: Tensor) -> Tensor:
        return torch.zeros_like(xy[..., 0]) if self.ground is None else self.ground.height(xy)

    def check_new(self) -> None:
        super().check_new()
        rewards = self._rewards.values()
        # None of the shipped rewards is ever negative before its weight.
        shipped = all(getattr(x.function, "__module__", "") == REWARDS for x in rewards)
        floor_is_zero = not self.total_reward(
            -torch.ones(1, self.num_envs, device=self.device)
        ).any()
        if rewards and shipped and floor_is_zero and all(x.weight <= 0 for x in rewards):
            raise InputError(
                "task.kwargs.terms leaves only penalties. The reward is never below zero, so it "
                "would always be zero. Keep one with a positive weight, such as track_velocity."
            )

    def act(self, action: Tensor) -> None:
        self.physics.limit_speed(slice(3, 6), MAX_SPIN)
        targets, self._past = self.targets(action)
        self.physics.step(targets)
        self.air_time, self.contact_time, self.phase, self.travel = self.timers()
        if self.ground is not None:  # a tile's rim is flat, so its two sides can be joined
            xy, corner = self.physics.qpos[:, :2], self._corners()
            xy -= self.ground.tile * ((xy - corner) / self.ground.tile).floor()

    def targets(self, action: Tensor) -> tuple[Tensor, Tensor]:
        """The servos' targets, and the actions to remember. A delay between two whole steps mixes
        their actions."""
        past = torch.cat([action.clamp(-1, 1)[:, None], self._past[:, :-1]], 1)
        shares = (1 - (self.delay[:, None] - self._ages).abs() / self.dt).clamp(min=0)
        return self.default_pose + self.action_scale * (shares[..., None] * past).sum(1), past

    def timers(self) -> tuple[Tensor, ...]:
        down, wanted = self.foot_contacts, self.command[:, :2]
        speed = wanted.norm(dim=1)
        along = (self.velocity[:, :2] * wanted).sum(1) / speed.clamp(min=1e-6)
        return (
            (self.air_time + self.dt) * ~down,
            (self.contact_time + self.dt) * down,
            (self.phase + self.dt / self.gait_period) % 1,
            self.travel + self.dt * torch.stack([along, speed], 1),
        )

    def start_state(self) -> tuple[Tensor, Tensor]:
        qpos = self.default_qpos.repeat(self.num_envs, 1)
        if self.ground is not None:
            qpos[:, :2] = self._corners() + self.ground.tile / 2
            around = [qpos[:, :2] + self.height * self.uniform(-1, 1, 2) for _ in range(4)]
            qpos[:, 2] += self.ground.height(torch.stack([qpos[:, :2], *around])).amax(0)
            heading = rotations.about(2, self.uniform(-math.pi, math.pi))
            qpos[:, 3:7] = rotations.product(heading, qpos[:, 3:7])
        qpos[:, 2] += 0.05 * self.height
        return qpos, torch.zeros_like(self.physics.qvel)

    def clear(self, mask: Tensor) -> None:
        super().clear(mask)
        for name in ("air_time", "contact_time", "travel"):
            setattr(self, name, getattr(self, name).masked_fill(mask[:, None], 0.0))
        self.phase = self.phase.masked_fill(mask, 0.0)
        self._past = self._past.masked_fill(mask[:, None, None], 0.0)

    def deployment_facts(self) -> dict[str, Any]:
        model = self.physics.model
        efforts = zip(model.actuator_forcelimited, model.actuator_forcerange[:, 1].tolist())
        return {
            **super().deployment_facts(),
            "default_pose": self.default_pose.tolist(),
            "action_scale": self.action_scale.tolist(),
            "stiffness": model.actuator_gainprm[:, 0].tolist(),
            "damping": (-model.actuator_biasprm[:, 2]).tolist(),
            "torque_limit": [effort if limited else None for limited, effort in efforts],
            "armature": model.dof_armature[self._speed_at.cpu().numpy()].tolist(),
            "base_pose": self.default_qpos[:7].tolist(),
            "physics_dt": float(model.opt.timestep),
            "gait_period": self.gait_period,
        }

    def video_arrows(self) -> list[Any]:
        """The command in green, and the velocity in blue."""
        start = self.physics.qpos[0, :3] - 0.9 * self.height * self._down
        planar = torch.stack([self.command[0], self.velocity[0]]) * (1 + self._down)
        ends = start + 4 * self.height * rotations.rotated(self.orientation[0], planar)
        return [(start, ends[0], (0.1, 0.8, 0.2, 1)), (start, ends[1], (0.1, 0.4, 0.9, 1))]

    def _corners(self) -> Tensor:
        """[N, 2]: where each world's tile starts."""
        assert self.ground is not None
        column = (self._world + self._world // LEVELS) % self.ground.columns
        return self.ground.tile * torch.stack([column, self.level], 1)

    def _sensed(self, prefix: str) -> Tensor:
        return self.physics.sensordata[:, self._at[prefix]]

    def _standing_feet(self) -> np.ndarray:
        import mujoco

        data = mujoco.MjData(self.physics.model)
        mujoco.mj_resetDataKeyframe(self.physics.model, data, 0)
        mujoco.mj_forward(self.physics.model, data)
        return data.sensordata[self._at["foot_framepos"]].reshape(-1, 3)


def _alternating(feet: np.ndarray, height: float) -> np.ndarray:
    """Each foot's phase, half a cycle from the one across and the one behind: a walk on two legs,
    a trot on four and a tripod on six. A heel and a toe are near enough to count as one."""
    phases, left = np.zeros(len(feet)), feet[:, 1] > feet[:, 1].mean()
    for side in (False, True):
        order = [foot for foot in np.argsort(-feet[:, 0]) if left[foot] == side]
        gaps = -np.diff(feet[order, 0], prepend=feet[order[:1], 0])
        phases[order] = (side + np.cumsum(gaps > 0.35 * height)) % 2 / 2
    return phases
