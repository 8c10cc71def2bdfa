"""The Shadow Dexterous Hand and the Allegro Hand in primitive shapes, each under a cube.

Lengths, masses, limits and gains are the published ones of the models that IsaacGymEnvs uses.
"""

from __future__ import annotations

import math
from typing import Any, Sequence

import mujoco

from pql_hydra.robot_models.building import add_sensor, add_servo

SHAPE = mujoco.mjtGeom
X, Y, Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
ORIGIN, QUARTER = (0, 0, 0), math.pi / 2
CUBE_COLOUR, GOAL_COLOUR = (0.95, 0.85, 0.3, 1), (0.45, 0.7, 0.95, 0.3)
# Contact bits: the cube touches all of the hand, and outer links touch each other.
INNER, OUTER = {"contype": 1, "conaffinity": 0}, {"contype": 3, "conaffinity": 2}


def _stage(name: str, side: float, density: float, start: Sequence[float]) -> Any:
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree, spec.compiler.eulerseq = name, False, "XYZ"
    spec.option.timestep, spec.option.iterations, spec.option.ls_iterations = 1 / 120, 10, 20
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.default.geom.solref, spec.default.geom.rgba = [1 / 60, 1], [0.75, 0.77, 0.8, 1]
    spec.default.joint.solref_limit = [1 / 60, 1]
    spec.stat.extent, spec.stat.center = 0.32, [start[0], start[1], start[2] - 0.04]
    cube = spec.worldbody.add_body(name="cube", pos=start)
    cube.add_freejoint()
    goal = spec.worldbody.add_body(name="goal", mocap=True, pos=[-0.15, start[1], start[2]])
    for body, solid, colour in ((cube, 1, CUBE_COLOUR), (goal, 0, GOAL_COLOUR)):
        body.add_geom(
            type=SHAPE.mjGEOM_BOX,
            size=[side / 2] * 3,
            density=density,
            contype=0,
            conaffinity=solid,
            rgba=colour,
        )
        for axis in (X, Y, Z):  # a dot of colour on three faces
            dot = [side / 2.6 * x for x in axis]
            body.add_site(pos=dot, size=[side / 4] * 3, rgba=[*axis, 1])
    return spec


def _link(
    parent: Any, name: str, pos: Any, axis: Any, limits: Any, mass: float, **placing: Any
) -> Any:
    """A weightless body on a hinge. The armature is far above a finger link's own inertia."""
    body = parent.add_body(name=name, pos=pos, gravcomp=1, **placing)
    body.explicitinertial, body.mass, body.ipos, body.inertia = True, mass, ORIGIN, [1e-5] * 3
    body.add_joint(name=name, axis=axis, range=limits, damping=0.1, armature=0.001)
    return body


def _rod(body: Any, axis: Any, start: float, end: float, radius: float, touch: Any) -> None:
    ends = [length * x for length in (start, end) for x in axis]
    body.add_geom(type=SHAPE.mjGEOM_CAPSULE, fromto=ends, size=[radius, 0, 0], **touch)
    body.ipos = [(start + end) / 2 * x for x in axis]


def _slab(body: Any, pos: Any, size: Any) -> None:
    body.add_geom(type=SHAPE.mjGEOM_BOX, pos=pos, size=size, **INNER)


def _sense_torques(spec: Any) -> None:
    for joint in spec.joints[1:]:
        add_sensor(spec, f"torque_{joint.name}", "jointactfrc", "joint", joint.name)


def shadow() -> Any:
    spec = _stage("shadow", 0.05, 567, [0, -0.39, 0.6])
    # Its z axis runs along the fingers, and its palm faces its -y, which is up.
    arm = spec.worldbody.add_body(name="forearm", pos=[0, 0, 0.49], quat=[0, 0, -1, 1])
    arm.add_geom(
        type=SHAPE.mjGEOM_CAPSULE, fromto=[0, 0, 0.05, 0, 0, 0.2], size=[0.04, 0, 0], **INNER
    )
    wrist = _link(arm, "WRJ1", (0, 0, 0.256), Y, (-0.489, 0.14), 0.3)
    _rod(wrist, Y, -0.01, 0.01, 0.015, INNER)
    palm = _link(wrist, "WRJ0", (0, 0, 0.034), X, (-0.698, 0.489), 0.3)
    _slab(palm, (0.011, 0, 0.038), (0.032, 0.0111, 0.049))
    _slab(palm, (-0.032, 0, 0.014), (0.011, 0.0111, 0.025))
    for body, centre, effort in ((wrist, 0.016, 4.785), (palm, 0.036, 2.175)):
        body.ipos, body.inertia = [0, 0, centre], [0.001] * 3
        body.joints[0].damping[0], body.joints[0].armature = 0.5, 0.005
        add_servo(spec, body.name, 5, 0, effort)

    tips = []
    knuckles = {"FF": (0.033, 0, 0.095), "MF": (0.011, 0, 0.099), "RF": (-0.011, 0, 0.095)}
    for finger, pos in {**knuckles, "LF": (-0.017, 0, 0.044)}.items():
        body = palm
        if finger == "LF":
            body = _link(body, "LFJ4", pos, (0.571, 0, 0.821), (0, 0.785), 0.075)
            _slab(body, (-0.0165, 0, 0.01), (0.0095, 0.0111, 0.025))
            add_servo(spec, "LFJ4", 1, 0, 0.9)
        body, along = _link(body, f"{finger}J3", pos, Y, (-0.349, 0.349), 0.008), 0.0
        for joint, length, radius, mass in (
            (2, 0.045, 0.01, 0.014),
            (1, 0.025, 0.00805, 0.012),
            (0, 0.024, 0.00705, 0.01),
        ):
            body = _link(body, f"{finger}J{joint}", (0, 0, along), X, (0, QUARTER), mass)
            _rod(body, Z, 0, along := length, radius, INNER if joint == 2 else OUTER)
        tips.append(body)
        for joint, effort in ((3, 0.9), (2, 0.9), (1, 0.7245)):
            add_servo(spec, f"{finger}J{joint}", 1, 0, effort)
        spec.add_equality(
            type=mujoco.mjtEq.mjEQ_JOINT,
            name1=f"{finger}J0",
            name2=f"{finger}J1",
            data=[0, 1, *[0] * 10],
            solref=[1 / 60, 1],
        )

    base = _link(palm, "THJ4", (0.034, -0.009, 0.029), (0, 0, -1), (-1.047, 1.047), 0.01)
    base.quat = [math.cos(math.pi / 8), 0, math.sin(math.pi / 8), 0]
    proximal = _link(base, "THJ3", ORIGIN, X, (0, 1.222), 0.016)
    hub = _link(proximal, "THJ2", (0, 0, 0.038), X, (-0.209, 0.209), 0.002)
    middle = _link(hub, "THJ1", ORIGIN, Y, (-0.524, 0.524), 0.016)
    distal = _link(middle, "THJ0", (0, 0, 0.032), Y, (-QUARTER, 0), 0.016)
    _rod(proximal, Z, 0, 0.038, 0.013, INNER)
    _rod(middle, Z, 0, 0.032, 0.011, INNER)
    _rod(distal, Z, 0, 0.026, 0.00918, OUTER)
    for joint, effort in zip(range(4, -1, -1), (2.3722, 1.45, 0.99, 0.99, 0.81)):
        add_servo(spec, f"THJ{joint}", 1, 0, effort)

    _sense_torques(spec)
    for tip in (*tips, distal):
        tip.add_site(name=tip.name, group=4)
        for kind in ("framepos", "framequat", "framelinvel", "frameangvel"):
            add_sensor(spec, f"tip_{tip.name}_{kind}", kind, "site", tip.name)
    for tip in (*tips, distal):
        for kind in ("force", "torque"):
            add_sensor(spec, f"wrench_{tip.name}_{kind}", kind, "site", tip.name)
    return spec


def _rotated(body: Any, angles: Sequence[float]) -> Any:
    """By fixed-axis roll, pitch and yaw."""
    body.alt.type, body.alt.euler = mujoco.mjtOrientation.mjORIENTATION_EULER, angles
    return body


def allegro() -> Any:
    spec = _stage("allegro", 0.065, 400, [0, -0.2, 0.56])
    mount = _rotated(spec.worldbody.add_body(pos=[0, 0, 0.5]), [0.47 * math.pi, math.pi, 0])
    flange = _rotated(mount.add_body(), [0, 0, math.pi / 4])
    # Its x axis runs along the fingers, and its palm faces its z, which is nearly up.
    palm = flange.add_body(name="palm", pos=[-0.0082, -0.0206, 0.0809])
    _rotated(palm, [0, -QUARTER, math.pi / 4])
    _slab(palm, (-0.008, 0.009, -0.014), (0.05, 0.0565, 0.014))

    bend, radius = (-0.279, 1.728), 0.0125
    for finger, pos, splay in (
        ("index", (0.0514, -0.0363, -0.0113), -0.0873),
        ("middle", (0.0537, 0.0088, -0.0113), 0),
        ("ring", (0.0514, 0.0539, -0.0113), 0.0873),
    ):
        base = _link(palm, f"{finger}_0", pos, Z, (-0.558, 0.558), 0.012)
        _rotated(base, [math.pi, -QUARTER, splay])
        proximal = _link(base, f"{finger}_1", ORIGIN, Z, bend, 0.065)
        _rotated(proximal, [math.pi, -QUARTER, QUARTER])
        middle = _link(proximal, f"{finger}_2", (0.054, 0, 0), Z, bend, 0.0355)
        distal = _link(middle, f"{finger}_3", (0.0384, 0, 0), Z, bend, 0.031)
        _rod(proximal, X, 0, 0.054, radius, INNER)
        _rod(middle, X, 0, 0.0384, radius, OUTER)
        _rod(distal, X, 0, 0.052, 0.01, OUTER)

    base = _link(palm, "thumb_0", (-0.0368, -0.0081, -0.0295), Z, (0.279, 1.571), 0.018)
    _rotated(base, [-QUARTER, -QUARTER, 1.483])
    proximal = _link(base, "thumb_1", (0.005, 0, 0), Z, (-0.332, 1.152), 0.012)
    _rotated(proximal, [QUARTER, 0, 0])
    middle = _link(proximal, "thumb_2", (0, 0, 0.0554), Z, bend, 0.038)
    _rotated(middle, [math.pi, -QUARTER, 0])
    distal = _link(middle, "thumb_3", (0.0514, 0, 0), Z, (-0.279, 1.763), 0.06)
    _rod(proximal, Z, 0.01, 0.05, radius, INNER)
    _rod(middle, X, 0, 0.0514, radius, OUTER)
    _rod(distal, X, 0, 0.067, 0.01, OUTER)
    for joint in spec.joints[1:]:
        add_servo(spec, joint.name, 3, 0, 0.5)
    _sense_torques(spec)
    return spec
