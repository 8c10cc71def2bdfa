"""The feet of a prepared legged model, from its sensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.tasks import rotations
from pql_hydra.tasks.base import MujocoTask

FORCE, NET_FORCE = 2, 3  # a contact sensor's data, and how it sums its contacts


def add_force_sensors(spec: Any) -> None:
    """Beside each sensor in the MjSpec that counts a foot's contacts."""
    for counter in [x for x in spec.sensors if x.name.startswith("foot_contact")]:
        same = ("type", "objtype", "objname", "reftype", "refname")
        spec.add_sensor(
            name=counter.name.replace("foot_contact", "foot_force"),
            intprm=[FORCE, NET_FORCE, 1],
            **{field: getattr(counter, field) for field in same},
        )


class Feet:
    """Tensors have a column for each foot. Vectors are in the world's frame."""

    def __init__(self, task: MujocoTask) -> None:
        self.physics = task.physics
        model = self.physics.model
        names = [model.sensor(i).name for i in range(model.nsensor)]
        frames = ("foot_framepos", "foot_framelinvel", "foot_framequat")
        kinds = (*frames, "foot_contact", "foot_force", "any_contact")
        self._at = {
            kind: task.sensor_columns(kind)
            for kind in kinds
            if any(name.startswith(kind) for name in names)
        }
        # A foot has a contact sensor on each of its geoms.
        owners = [int(name.split("_")[2]) for name in names if name.startswith("foot_contact")]
        self.count = 1 + max(owners)
        self._foot_of = task.tensor(np.eye(self.count)[owners])
        standing = self._standing()
        #: [feet, 3]: where they are in the default pose.
        self.stance = standing[self._at["foot_framepos"]].reshape(-1, 3)
        self.rest_heights = task.tensor(self.stance[:, 2])
        sides = _sides(self.stance[:, 1])
        #: [feet]: weights that give the mean over the left feet, less that over the right ones.
        self.sides = task.tensor(sides)
        self.standing_gap = float(sides @ self.stance[:, 1])
        if "foot_framequat" in self._at:
            rest = task.tensor(standing[self._at["foot_framequat"]].reshape(-1, 4))
            self._own_up = rotations.rotated(rotations.inverse(rest), task.tensor([0, 0, 1]))

    @property
    def positions(self) -> Tensor:
        return self._sensed("foot_framepos").unflatten(1, (-1, 3))

    @property
    def velocities(self) -> Tensor:
        return self._sensed("foot_framelinvel").unflatten(1, (-1, 3))

    @property
    def normals(self) -> Tensor:
        """[N, feet, 3]: what points up in the default pose. Only a biped has them."""
        return rotations.rotated(self._sensed("foot_framequat").unflatten(1, (-1, 4)), self._own_up)

    @property
    def contacts(self) -> Tensor:
        return (self._sensed("foot_contact")[:, :, None] * self._foot_of).sum(1) > 0

    @property
    def forces(self) -> Tensor:
        """[N, feet, 3]: of the ground on each foot, in newtons."""
        if "foot_force" not in self._at:
            raise InputError("To read foot_forces, set senses_foot_forces = True in the task.")
        on_ground = self._sensed("foot_force").unflatten(1, (-1, 1, 3))
        return -(on_ground * self._foot_of[..., None]).sum(1)

    @property
    def other_contacts(self) -> Tensor:
        """[N] bool: something besides a foot is on the ground."""
        return self._sensed("any_contact")[:, 0] > self._sensed("foot_contact").sum(1)

    def _sensed(self, kind: str) -> Tensor:
        return self.physics.sensordata[:, self._at[kind]]

    def _standing(self) -> np.ndarray:
        import mujoco

        data = mujoco.MjData(self.physics.model)
        mujoco.mj_resetDataKeyframe(self.physics.model, data, 0)
        mujoco.mj_forward(self.physics.model, data)
        return data.sensordata.copy()


def _sides(y: np.ndarray) -> np.ndarray:
    """A foot on the middle line is on neither side."""
    offsets = y - y.mean()
    left, right = offsets > 1e-3, offsets < -1e-3
    return left / max(left.sum(), 1) - right / max(right.sum(), 1)
