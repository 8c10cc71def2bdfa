"""The mirror of a MuJoCo model in the plane y = 0, from its default pose. It uses no names."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from torch import Tensor

from pql_hydra.symmetry.mirror import NoMirror, SignedPermutation
from pql_hydra.tasks import rotations

FREE, BALL, SLIDE, HINGE = range(4)  # MuJoCo's numbers for joints
REFLECTION = np.array([1.0, -1.0, 1.0])
# How far a real robot's sides may differ.
ANCHOR_TOLERANCE = 0.02  # times the robot's size
AXIS_TOLERANCE = 0.05  # radians
POINT_TOLERANCE = 0.002  # metres
RANGE_TOLERANCE = 0.05  # times the joint's range
AMOUNT_TOLERANCE = 0.05  # of the mass that a joint carries, and of an actuator's force limit


class ModelMirror:
    """`joints`, `bodies` and `actuators` hold the number of each one's partner."""

    def __init__(self, model: mujoco.MjModel) -> None:
        if model.nhfield:
            raise NoMirror("a terrain has no mirror image to check against")
        if (model.jnt_type == BALL).any():
            raise NoMirror("ball joints are not supported")
        driven = model.actuator_trnid[:, 0]
        if model.actuator_trntype.any() or not 0 < model.nu == len(set(driven)):
            raise NoMirror("each actuator must drive a joint of its own")
        self.model, self._data = model, mujoco.MjData(model)
        self._rest = (model.key_qpos[0] if model.nkey else model.qpos0).copy()
        self._data.qpos[:] = self._rest
        mujoco.mj_fwdPosition(model, self._data)
        mujoco.mj_sensorPos(model, self._data)
        self.joints, self.signs = self._paired_joints()
        self.bodies = self._paired_bodies()
        self.actuators = self._paired_actuators()
        self._require_equal_sides()

    def joint_name(self, joint: int) -> str:
        return self.model.joint(joint).name or f"number {joint}"

    def senses_mirrored_points(self) -> bool:
        """Not if a foot's position is that of one of its corners, the same on both sides."""
        is_position = self.model.sensor_type == mujoco.mjtSensor.mjSENS_FRAMEPOS.value
        points = self._data.sensordata[self.model.sensor_adr[is_position, None] + np.arange(3)]
        distances = _reflected_distances(points).min(1, initial=np.inf)
        return bool((distances < POINT_TOLERANCE).all())

    def actions(self, count: int, are_controls: bool) -> SignedPermutation:
        """For the first `count` actuators. An action is in its joint's direction, unless it is the
        actuator's control, whose gear may be negative."""
        model, partners = self.model, self.actuators[:count]
        if len(partners) < count or partners.max() >= count:
            raise NoMirror("the actions do not pair up as the actuators do")
        signs = self.signs[model.actuator_trnid[:count, 0]]
        if are_controls:
            gears = model.actuator_gear[:, 0] * model.actuator_gainprm[:, 0]
            signs = signs * np.sign(gears[:count] * gears[partners])
        return SignedPermutation(partners.tolist(), signs.tolist())

    def qpos(self, qpos: Tensor) -> Tensor:
        model, rest, image = self.model, qpos.new_tensor(self._rest), qpos.clone()
        for joint, partner in enumerate(self.joints):
            to, at = model.jnt_qposadr[joint], model.jnt_qposadr[partner]
            if model.jnt_type[joint] != FREE:
                image[:, to] = rest[to] + self.signs[joint] * (qpos[:, at] - rest[at])
                continue
            image[:, to + 1] = -qpos[:, at + 1]
            default = rest[at + 3 : at + 7]
            rotation = rotations.product(qpos[:, at + 3 : at + 7], rotations.inverse(default))
            reflected = rotation * qpos.new_tensor([1, -1, 1, -1])
            image[:, to + 3 : to + 7] = rotations.product(reflected, default)
        return image

    def qvel(self, qvel: Tensor) -> Tensor:
        model, image = self.model, qvel.clone()
        for joint, partner in enumerate(self.joints):
            to, at = model.jnt_dofadr[joint], model.jnt_dofadr[partner]
            if model.jnt_type[joint] != FREE:
                image[:, to] = self.signs[joint] * qvel[:, at]
                continue
            image[:, to + 1] = -qvel[:, at + 1]
            # The angular velocity is in the body's frame, and is an axial vector.
            reflection = qvel.new_tensor(self._body_reflections()[model.jnt_bodyid[joint]])
            image[:, to + 3 : to + 6] = -qvel[:, at + 3 : at + 6] @ reflection.T
        return image

    def parameters(self, field: str, values: Tensor) -> Tensor:
        """Of one field of the model, [N, ...]: each part gets what was drawn for its partner."""
        model = self.model
        nominal = values.new_tensor(getattr(model, field))
        if field == "body_ipos":
            reflections = values.new_tensor(self._body_reflections())
            shifts = (values - nominal)[:, self.bodies]
            return nominal + torch.einsum("bij,nbj->nbi", reflections, shifts)
        offsets = (model.jnt_dofadr[self.joints] - model.jnt_dofadr)[model.dof_jntid]
        partners = {
            "body": self.bodies,
            "actuator": self.actuators,
            "jnt": self.joints,
            "dof": np.arange(model.nv) + offsets,
        }.get(field.split("_")[0])
        if partners is None:
            return values
        drawn = values[:, partners]
        return torch.where(nominal[partners] == 0, drawn, nominal * drawn / nominal[partners])

    def _body_reflections(self) -> np.ndarray:
        """[nbody, 3, 3]: each takes a vector in the partner's frame to its image in the body's."""
        frames = self._data.xmat.reshape(-1, 3, 3)
        return frames.transpose(0, 2, 1) @ np.diag(REFLECTION) @ frames[self.bodies]

    def _paired_joints(self) -> tuple[np.ndarray, np.ndarray]:
        model, data = self.model, self._data
        size = max(float(np.linalg.norm(np.ptp(data.xipos[1:], axis=0))), 1e-3)
        cosines = (data.xaxis * REFLECTION) @ data.xaxis.T
        misfits = np.maximum(
            _reflected_distances(data.xanchor) / (ANCHOR_TOLERANCE * size),
            np.arccos(abs(cosines).clip(max=1)) / AXIS_TOLERANCE,
        )
        misfits[model.jnt_type[:, None] != model.jnt_type] = np.inf
        # Joints that share an anchor and an axis are told apart by the bodies that they move.
        apart = _reflected_distances(data.xipos[model.jnt_bodyid]) / size
        partners = np.where(misfits <= 1, misfits + apart, np.inf).argmin(1)
        for joint, partner in enumerate(partners):
            is_free_pair = model.jnt_type[joint] == FREE and partner != joint
            if misfits[joint, partner] > 1 or partners[partner] != joint or is_free_pair:
                name = self.joint_name(joint)
                raise NoMirror(f"the joint {name} has no mirror image in the default pose")
        signs = np.sign(cosines[np.arange(model.njnt), partners])
        return partners, np.where(model.jnt_type == HINGE, -signs, signs)

    def _paired_bodies(self) -> np.ndarray:
        """A body that has no joint and no counterpart, such as a camera, is its own partner."""
        model, own = self.model, np.arange(self.model.nbody)
        moved = own.copy()
        moved[model.jnt_bodyid] = model.jnt_bodyid[self.joints]
        on_partner = moved[model.body_weldid][:, None] == model.body_weldid
        candidates = on_partner & (model.body_jntnum == 0)
        nearest = np.where(candidates, _reflected_distances(self._data.xipos), np.inf).argmin(1)
        partners = np.where(model.body_jntnum > 0, moved, nearest)
        return np.where(partners[partners] == own, partners, own)

    def _paired_actuators(self) -> np.ndarray:
        driven = self.model.actuator_trnid[:, 0].tolist()
        for joint in driven:
            if self.joints[joint] not in driven:
                raise self._differ(joint, "having an actuator")
        return np.array([driven.index(self.joints[joint]) for joint in driven])

    def _require_equal_sides(self) -> None:
        """Of what a few steps may never reach, or show only faintly."""
        model = self.model
        masses = model.body_subtreemass[model.jnt_bodyid]
        limited = model.jnt_limited.astype(bool)
        ranges = (model.jnt_range - self._rest[model.jnt_qposadr, None]) * limited[:, None]
        forces = np.zeros(model.njnt)
        limits = np.ptp(model.actuator_forcerange, axis=1) * model.actuator_forcelimited
        forces[model.actuator_trnid[:, 0]] = limits * abs(model.actuator_gear[:, 0])
        for joint, partner in enumerate(self.joints):
            image = np.sort(self.signs[joint] * ranges[partner])
            if abs(image - ranges[joint]).max() > RANGE_TOLERANCE * np.ptp(ranges[joint]):
                raise self._differ(joint, "range")
            for what, amounts in (("the mass that it carries", masses), ("force limit", forces)):
                if abs(amounts[joint] - amounts[partner]) > AMOUNT_TOLERANCE * amounts[joint]:
                    raise self._differ(joint, what)

    def _differ(self, joint: int, what: str) -> NoMirror:
        partner = self.joints[joint]
        other = "its own mirror image" if partner == joint else self.joint_name(partner)
        return NoMirror(f"the joint {self.joint_name(joint)} differs from {other} in {what}")


def _reflected_distances(points: np.ndarray) -> np.ndarray:
    """[i, j]: from the image of point i to point j."""
    return np.linalg.norm((points * REFLECTION)[:, None] - points, axis=2)
