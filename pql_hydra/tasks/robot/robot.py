"""One robot in every environment, which any task can drive and read."""

from __future__ import annotations

from typing import Any

import numpy as np

from pql_hydra.physics.bodies import Bodies
from pql_hydra.robot_models.layout import Layout
from pql_hydra.tasks.base import MujocoTask
from pql_hydra.tasks.robot.base import FloatingBase
from pql_hydra.tasks.robot.feet import Feet
from pql_hydra.tasks.robot.servos import Servos

FREE = 0  # MuJoCo's number for such a joint
COUPLING = 2  # and for an equality between two joints


class Robot:
    """The bodies of the trees that the model's actuators move. Its default pose is the first
    keyframe. `layout` is that of a prepared legged model, and only then are there `feet`."""

    base: FloatingBase  # unless it is fixed
    feet: Feet

    def __init__(self, task: MujocoTask, layout: Layout | None = None) -> None:
        self.physics, self.layout = task.physics, layout
        self.model = model = self.physics.model
        self.rest_qpos = (model.key_qpos[0] if model.nkey else model.qpos0).copy()
        self.servos = Servos(task, self.rest_qpos, layout)
        driven = model.jnt_bodyid[model.actuator_trnid[:, 0]]
        roots = np.unique(model.body_rootid[driven])
        self.is_own_body = np.isin(model.body_rootid, roots)  # [nbody]
        self.mass = float(model.body_subtreemass[roots].sum())
        free = np.flatnonzero((model.jnt_type == FREE) & self.is_own_body[model.jnt_bodyid])
        self.is_fixed = not len(free)
        #: The body that carries a payload: the trunk, or the end of an arm.
        self.carrier = _end_of_arm(model, driven)
        if not self.is_fixed:
            self.base = FloatingBase(task, free[0], self.rest_qpos)
            self.carrier = layout.trunk if layout else int(model.jnt_bodyid[free[0]])
        if layout:
            self.feet = Feet(task)

    def watch_bodies(self) -> Bodies:
        """Every body's pose and velocity, by its number in `model`. Call it in a constructor."""
        return self.physics.watch_bodies()

    def deployment_facts(self) -> dict[str, Any]:
        facts = {
            **self.servos.deployment_facts(),
            "passive_joints": self._passive_joints(),
            "coupled_joints": self._coupled_joints(),
            "physics_dt": float(self.model.opt.timestep),
        }
        if not self.is_fixed:
            facts["base_pose"] = self.base.default_pose.tolist()
        return facts

    def _passive_joints(self) -> dict[str, list[float]]:
        """The default `qpos` of each named joint that has no actuator."""
        model = self.model
        passive = self.is_own_body[model.jnt_bodyid] & (model.jnt_type != FREE)
        passive[model.actuator_trnid[:, 0]] = False
        poses = np.split(self.rest_qpos, model.jnt_qposadr[1:])
        named = {model.joint(joint).name: poses[joint] for joint in np.flatnonzero(passive)}
        return {name: pose.tolist() for name, pose in named.items() if name}

    def _coupled_joints(self) -> list[dict[str, Any]]:
        model = self.model
        coupled = (model.eq_type == COUPLING) & (model.eq_active0 > 0) & (model.eq_obj2id >= 0)
        return [
            {
                "joint": model.joint(model.eq_obj1id[index]).name,
                "follows": model.joint(model.eq_obj2id[index]).name,
                "polycoef": model.eq_data[index, :5].tolist(),
            }
            for index in np.flatnonzero(coupled)
        ]


def _end_of_arm(model: Any, driven: np.ndarray) -> int:
    """The last body that every branch hangs from, such as the hand above two fingers."""
    chains = []
    for body in driven.tolist():
        chain = [body]
        while chain[-1]:
            chain.append(int(model.body_parentid[chain[-1]]))
        chains.append(chain)
    inner = {body for chain in chains for body in chain[1:]}
    to_tips = [set(chain) for chain in chains if chain[0] not in inner]
    shared = max(set.intersection(*to_tips))
    return shared if model.body_weldid[shared] else int(driven.max())  # or it would not move
