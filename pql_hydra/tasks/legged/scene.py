"""What a legged task runs: a prepared robot on our ground, with our sensors."""

from __future__ import annotations

from typing import Any, Sequence

import mujoco
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.robot_models import survey
from pql_hydra.robot_models.building import add_sensor
from pql_hydra.robot_models.keys import ModelKeys
from pql_hydra.robot_models.layout import Layout
from pql_hydra.robot_models.patterns import listing
from pql_hydra.robot_models.preparation import PreparedRobot
from pql_hydra.robot_models.reading import require_free
from pql_hydra.tasks.base import Scene
from pql_hydra.tasks.legged import terrain
from pql_hydra.tasks.revision import revision

OBJECT = mujoco.mjtObj
ALL_BITS = 2**31 - 1
STAND_SECONDS = 2.0
CONTACT = {  # with the ground, whatever the model's defaults say
    "condim": 3,
    "margin": 0,
    "gap": 0,
    "solref": [0.02, 1],
    "solimp": [0.9, 0.95, 0.001, 0.5, 2],
}


def scene_of(spec: Any, substeps: int, varied: tuple[str, ...]) -> Scene:
    """The physics does without what is only drawn."""
    lean = spec.copy()
    lean.discard_visual()
    return Scene(lean, substeps, varied, drawn=spec)


def legged_spec(keys: ModelKeys, timestep: float, kinds: tuple[str, ...] = ()) -> Any:
    """An MjSpec as `Layout` describes it. `timestep` is the physics', and `kinds` the terrain's."""
    robot = PreparedRobot(keys, timestep, revision())
    spec, joints = robot.spec, [motor.joint for motor in robot.motors]
    require_free(spec, "geoms", ["_ground"])
    _add_ground(spec, kinds, robot.height)
    for geom in robot.ground_pairs:
        spec.add_pair(geomname1="_ground", geomname2=geom, friction=[1, 1, 0, 0, 0], **CONTACT)
    _add_foot_sensors(spec, robot)
    _add_sensors(spec, robot.model.body(1).name, robot.feet, joints)
    # No biped stands on passive servos, so only a pose on more legs can be tried out.
    if not robot.is_posed and robot.num_legs > 2 and not _stands(spec.compile(), robot.height):
        raise InputError(
            "The model has no keyframe, and the robot cannot stand in the pose that was taken in "
            "its place. Add a <keyframe>, or give angles such as "
            f"'task.kwargs.pose={{thigh:0.9,calf:-1.8}}'. The joints: {listing(joints)}."
        )
    return spec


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
        group=0,
        material="",
        friction=[1, 0.005, 0.0001],
        **CONTACT,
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


def _add_foot_sensors(spec: Any, robot: PreparedRobot) -> None:
    """A foot of several shapes is sensed at their middle, which mirrors as a corner does not."""
    model, frames = robot.model, []
    data = survey.posed(model, robot.qpos)
    for number, geoms in enumerate(robot.feet):
        if len(geoms) == 1 or robot.revision == 1:
            frames.append(("geom", geoms[0]))
            continue
        body, name = data.body(model.geom(geoms[0]).bodyid[0]), f"_foot_{number}"
        middle = np.mean([data.geom(geom).xpos for geom in geoms], 0)
        require_free(spec, "sites", [name])
        spec.geom(geoms[0]).parent.add_site(
            name=name, pos=(middle - body.xpos) @ body.xmat.reshape(3, 3), rgba=[0, 0, 0, 0]
        )
        frames.append(("site", name))
    for kind in ("framepos", "framelinvel", *["framequat"] * robot.is_biped):
        for number, frame in enumerate(frames):
            add_sensor(spec, f"foot_{kind}_{number}", kind, *frame)


def _add_sensors(spec: Any, base: str, feet: Sequence[Sequence[str]], joints: list[str]) -> None:
    for number, geoms in enumerate(feet):
        for part, geom in enumerate(geoms):
            add_ground_sensor(spec, f"foot_contact_{number}_{part}", "geom", geom)
    add_ground_sensor(spec, "any_contact", "xbody", base)
    for joint in joints:
        add_sensor(spec, f"torque_{joint}", "actuatorfrc", "actuator", joint)


def add_ground_sensor(spec: Any, name: str, kind: str, part: str) -> None:
    """Counts the contacts between the ground and a geom, a body, or an xbody's subtree."""
    sensor = add_sensor(spec, name, "contact", kind, part)
    sensor.reftype, sensor.refname, sensor.intprm = OBJECT.mjOBJ_GEOM, "_ground", [1, 0, 1]


def _stands(model: Any, height: float) -> bool:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.ctrl[:] = Layout.of(model).rest_ctrl
    try:
        mujoco.mj_step(model, data, round(STAND_SECONDS / model.opt.timestep))
    except mujoco.FatalError as error:
        raise InputError(f"MuJoCo cannot simulate task.kwargs.model: {error}".strip()) from None
    rotation = np.zeros(3)
    mujoco.mju_subQuat(rotation, data.qpos[3:7], model.key_qpos[0, 3:7])
    return bool(np.linalg.norm(rotation) < 0.5 and data.subtree_com[1, 2] > 0.6 * height)
