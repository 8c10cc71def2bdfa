"""A Track run's clips, for the exported file's metadata. Checkpoints are too many to hold them."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from pql_hydra.envs.factory import drawn_env
from pql_hydra.envs.wrappers import innermost
from pql_hydra.motions.kinematics import Motion
from pql_hydra.runs.fit import require_fit
from pql_hydra.runs.loading import saved_backend
from pql_hydra.tasks.tracking.reference import CLEARANCE

DECIMALS = 6


def clip_facts(content: Mapping[str, Any], checkpoint: Path) -> dict[str, Any]:
    backend = saved_backend(content, checkpoint)
    with contextlib.closing(drawn_env(backend, 0)) as env:
        inner: Any = innermost(env)
        facts, task = env.spec.facts, inner.task
        require_fit(content, str(checkpoint), env, backend)
    return {"clips": [_clip(motion, task.physics.model, facts) for motion in task.motions]}


def _clip(motion: Motion, model: Any, facts: Mapping[str, Any]) -> dict[str, Any]:
    def listed(values: np.ndarray) -> list[Any]:
        return values.astype(float).round(DECIMALS).tolist()

    joints = [model.joint(name).id for name in facts["joint_names"]]
    passive = {}
    for name, rest in facts["passive_joints"].items():
        first = model.joint(name).qposadr[0]
        passive[name] = listed(motion.qpos[:, first : first + len(rest)])
    return {
        "name": motion.name,
        "base_position": listed(motion.qpos[:, :3]),
        "base_quaternion": listed(motion.qpos[:, 3:7]),
        "base_velocity": listed(motion.qvel[:, :3]),
        "base_angular_velocity": listed(motion.qvel[:, 3:6]),
        "joint_angles": listed(motion.qpos[:, model.jnt_qposadr[joints]]),
        "joint_speeds": listed(motion.qvel[:, model.jnt_dofadr[joints]]),
        "passive_joints": passive,
        "start_lift": max(0.0, CLEARANCE - float(motion.soles[0].min())),
    }
