"""Turns a legged MJCF into what `LeggedTask` runs: one robot on our ground, with a position servo
on each actuated joint, our sensors, and the default pose as its only keyframe."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Container, Sequence

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.tasks.building import add_sensor, add_servo
from pql_hydra.tasks.legged import survey, terrain

OBJECT = mujoco.mjtObj
ALL_BITS, SPARE_BIT = 2**31 - 1, 2**30
SATURATING_ERROR = 0.6  # radians, at which a servo that we size reaches its motor's limit
DAMPING_SECONDS = 0.025  # such a servo's damping, over its stiffness
STAND_SECONDS = 2.0
MAX_BODIES, MAX_JOINTS = 1000, 250  # far above any robot's, and refused before the slow compiling


def load(path: Any) -> Any:
    """The model with a name on every part, which stays when numbers shift."""
    try:
        spec = mujoco.MjSpec.from_file(str(Path(str(path)).expanduser()))
        _check_size(spec, path)
        _name_parts(spec)
        spec.compile()
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot load task.kwargs.model={path}: {error}".strip()) from None
    return spec


def _check_size(spec: Any, path: Any) -> None:
    counts = {
        "bodies": (len(spec.bodies) - 1, MAX_BODIES),
        "joints": (len(spec.joints), MAX_JOINTS),
    }
    for kind, (count, most) in counts.items():
        if count > most:
            raise InputError(
                f"task.kwargs.model={path} has {count:,} {kind}, and at most {most:,} are taken. "
                "Give a file with only the robot in it."
            )


def _name_parts(spec: Any) -> None:
    for kind in ("bodies", "joints", "geoms"):
        parts = getattr(spec, kind)
        unnamed = {f"_{kind}_{number}": x for number, x in enumerate(parts) if not x.name}
        _require_free(spec, kind, unnamed)
        for name, part in unnamed.items():
            part.name = name


def _require_free(spec: Any, kind: str, ours: Container[str]) -> None:
    for part in getattr(spec, kind):
        if part.name in ours:
            raise InputError(
                f"One of the {kind} in task.kwargs.model is named {part.name}, and the task needs "
                "that name for a part of its own. Rename it."
            )


def prepare(
    spec: Any,
    feet: Any,
    timestep: float,
    pose: Any = None,
    kinds: tuple[str, ...] = (),
    stiffness: float | None = None,
    damping: float | None = None,
) -> Any:
    """Changes `spec`, and returns it."""
    model = spec.compile()
    root = max(survey.free_bodies(model), key=lambda body: (model.body_rootid == body).sum())
    qpos = survey.default_pose(model, root, pose)
    solid = survey.solid_geoms(model, root)
    lows = survey.lowest_points(model, qpos, solid)
    soles = survey.find_feet(model, lows, feet)
    motors = survey.find_motors(model, root)
    start = model.jnt_qposadr[model.body_jntadr[root]]
    floor = min(lows[sole[0]] for sole in soles)
    qpos[start : start + 3] = 0, 0, qpos[start + 2] - floor
    height, inertias = _measure(model, qpos, root)
    posed = bool(model.nkey or pose)
    if height <= 0 or min(lows.values()) < floor - 0.1 * height:
        lowest = survey.listing(
            name
            for geom in lows
            for name in (model.geom(geom).name, model.body(model.geom_bodyid[geom]).name)
        )
        raise InputError(
            f"In the default pose, task.kwargs.feet={feet} is not what the robot stands on. "
            f"Lowest first, its parts are: {lowest}."
        )

    names = [[model.geom(geom).name for geom in sole] for sole in soles]
    base = model.body(root).name
    weight_moment = model.body_subtreemass[root] * 9.81 * height
    ours = model.body_rootid[model.jnt_bodyid] == root
    sizes = np.diff([*model.jnt_qposadr, model.nq])
    _keep_only(spec, model, root)
    _require_free(spec, "geoms", ["_ground"])
    _require_free(spec, "numerics", ["_height"])
    for geom in solid:
        spec.geom(model.geom(geom).name).conaffinity |= SPARE_BIT
    _add_ground(spec, kinds, height)
    for motor in motors:
        effort = motor.effort if np.isfinite(motor.effort) else None
        kp, kv = motor.stiffness, motor.damping
        if kp is None:
            effort = effort or weight_moment
            kp = min(weight_moment, effort / SATURATING_ERROR)
            kv = DAMPING_SECONDS * kp
        kp, kv = stiffness or kp, kv if damping is None else damping
        add_servo(spec, motor.joint, kp, kv, effort)
        # A servo's spring is explicit, as is its damping at the limit of effort. Either would
        # shake a light enough link apart.
        lightest = kp * timestep**2 + kv * timestep
        spec.joint(motor.joint).armature += max(0, lightest - inertias[motor.joint])
    _add_sensors(spec, base, names, [motor.joint for motor in motors])
    spec.add_key(name="default", qpos=qpos[np.repeat(ours, sizes)])
    spec.add_numeric(name="_height", data=[height], size=1)
    spec.stat.extent, spec.stat.center = 3.5 * height, [0, 0, height]
    option = spec.option
    option.timestep, option.integrator = timestep, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.solver, option.iterations, option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 10, 20
    option.impratio = max(option.impratio, 10)  # or a standing robot's feet creep apart
    option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND.value  # there is only the robot
    option.disableflags &= ~mujoco.mjtDisableBit.mjDSBL_SENSOR.value
    if not posed and not _stands(spec.compile(), height):
        joints = survey.listing(motor.joint for motor in motors)
        raise InputError(
            "The model has no keyframe, and the robot cannot stand in the pose it is written in. "
            "Add a <keyframe>, or give angles such as 'task.kwargs.pose={thigh:0.9,calf:-1.8}'. "
            f"The joints: {joints}."
        )
    return spec


def _measure(model: Any, qpos: np.ndarray, root: int) -> tuple[float, dict[str, float]]:
    """The height of the centre of mass, and the inertia that each joint's motor meets."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    inertias = 1 / model.dof_invweight0[model.jnt_dofadr].clip(1e-9)
    names = [model.joint(joint).name for joint in range(model.njnt)]
    return float(data.subtree_com[root, 2]), dict(zip(names, inertias))


def _keep_only(spec: Any, model: Any, root: int) -> None:
    """Remove the scenery, and all that we replace."""
    outside = {
        model.geom(geom).name
        for geom in np.flatnonzero(model.body_rootid[model.geom_bodyid] != root)
    }
    pairs = [pair for pair in spec.pairs if {pair.geomname1, pair.geomname2} & outside]
    for part in (*spec.keys, *spec.sensors, *spec.actuators, *pairs, *spec.lights):
        spec.delete(part)
    for body in range(1, model.nbody):
        if body != root and not model.body_parentid[body]:
            spec.delete(spec.body(model.body(body).name))
    for part in (*(geom for geom in spec.geoms if geom.name in outside), *spec.hfields):
        spec.delete(part)


def _add_ground(spec: Any, kinds: tuple[str, ...], height: float) -> None:
    """Its priority makes its friction that of every contact with it."""
    ground = spec.worldbody.add_geom(
        name="_ground",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        pos=[0, 0, 0],
        contype=ALL_BITS,
        conaffinity=ALL_BITS,
        priority=1000,
        condim=3,
        group=0,
        material="",
        friction=[1, 0.005, 0.0001],
        margin=0,
        gap=0,
        solref=[0.02, 1],
        solimp=[0.9, 0.95, 0.001, 0.5, 2],
    )
    if kinds:
        field, cell = height * terrain.heights(kinds), height * terrain.CELL
        half = cell * (np.array(field.shape[::-1]) - 1) / 2
        spec.add_hfield(
            name="_ground",
            nrow=field.shape[0],
            ncol=field.shape[1],
            size=[*half, np.ptp(field), height],
            userdata=(field - field.min()).ravel(),
        )
        ground.type, ground.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "_ground"
        ground.pos = [*(half - cell * terrain.RIM), field.min()]


def _add_sensors(spec: Any, base: str, feet: Sequence[Sequence[str]], joints: list[str]) -> None:
    for kind in ("framepos", "framelinvel"):
        for number, geoms in enumerate(feet):
            add_sensor(spec, f"foot_{kind}_{number}", kind, "geom", geoms[0])
    for number, geoms in enumerate(feet):
        for part, geom in enumerate(geoms):
            add_ground_sensor(spec, f"foot_contact_{number}_{part}", "geom", geom)
    add_ground_sensor(spec, "any_contact", "xbody", base)
    for joint in joints:
        add_sensor(spec, f"torque_{joint}", "actuatorfrc", "actuator", joint)


def add_ground_sensor(spec: Any, name: str, kind: str, part: str) -> None:
    """Counts the contacts between the ground and a geom, a body, or an xbody's whole subtree."""
    sensor = add_sensor(spec, name, "contact", kind, part)
    sensor.reftype, sensor.refname, sensor.intprm = OBJECT.mjOBJ_GEOM, "_ground", [1, 0, 1]


def _stands(model: Any, height: float) -> bool:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.ctrl[:] = data.qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
    try:
        mujoco.mj_step(model, data, round(STAND_SECONDS / model.opt.timestep))
    except mujoco.FatalError as error:
        raise InputError(f"MuJoCo cannot simulate task.kwargs.model: {error}".strip()) from None
    turn = np.zeros(3)
    mujoco.mju_subQuat(turn, data.qpos[3:7], model.key_qpos[0, 3:7])
    return bool(np.linalg.norm(turn) < 0.5 and data.subtree_com[1, 2] > 0.6 * height)
