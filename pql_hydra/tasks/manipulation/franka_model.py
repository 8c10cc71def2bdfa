"""A Franka Emika Panda in primitive shapes, with a table and two cubes.

Lengths, masses and limits are the published ones, and the table is that of IsaacGymEnvs.
"""

from __future__ import annotations

import math
from typing import Any

import mujoco

from pql_hydra.robot_models.building import add_sensor, add_servo

SHAPE = mujoco.mjtGeom
# Each link's position on its parent, roll in quarter turns, limits, torque, mass and rod's end.
LINKS = (
    ((0, 0, 0.333), 0, (-2.8973, 2.8973), 87, 4.97, (0, 0, -0.15)),
    ((0, 0, 0), -1, (-1.7628, 1.7628), 87, 0.65, (0, -0.16, 0)),
    ((0, -0.316, 0), 1, (-2.8973, 2.8973), 87, 3.23, (0, 0, -0.14)),
    ((0.0825, 0, 0), 1, (-3.0718, -0.0698), 87, 3.59, (-0.0825, 0.12, 0)),
    ((-0.0825, 0.384, 0), -1, (-2.8973, 2.8973), 12, 1.23, (0, 0, -0.24)),
    ((0, 0, 0), 1, (-0.0175, 3.7525), 12, 1.67, (0.088, 0, 0)),
    ((0.088, 0, 0), 1, (-2.8973, 2.8973), 12, 0.74, (0, 0, 0.06)),
)
FLANGE, GRIP = 0.107, 0.1025  # from the last link to the hand, and from there to between the tips
ROBOT = {"contype": 1, "conaffinity": 0}  # which never touches itself


def panda(table: float, small: float, large: float) -> Any:
    """`qpos` is 7 hinges, 2 fingers, the small cube and the large one."""
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = "panda", False
    option = spec.option
    option.timestep, option.iterations, option.ls_iterations = 1 / 120, 15, 20
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10  # or a held cube creeps
    spec.default.geom.solref, spec.default.geom.rgba = [1 / 60, 1], [0.9, 0.9, 0.92, 1]
    spec.default.geom.solimp = [0.98, 0.995, 0.001, 0.5, 2]
    spec.stat.extent, spec.stat.center = 0.95, [0, 0, table + 0.25]
    world = spec.worldbody
    world.add_geom(
        type=SHAPE.mjGEOM_PLANE, size=[0, 0, 1], contype=0, conaffinity=2, rgba=[0.5] * 3 + [1]
    )
    for centre, size in (
        ((0, 0, table - 0.025), (0.6, 0.6, 0.025)),
        ((-0.5, 0, table + 0.05), (0.1, 0.1, 0.05)),
    ):
        world.add_geom(
            type=SHAPE.mjGEOM_BOX, pos=centre, size=size, contype=0, rgba=[0.6, 0.5, 0.4, 1]
        )

    body = world.add_body(name="mount", pos=[-0.45, 0, table + 0.1])
    body.add_geom(
        type=SHAPE.mjGEOM_CYLINDER, pos=[0, 0, 0.07], size=[0.08, 0.07, 0], contype=0, conaffinity=0
    )
    for number, (pos, roll, limits, effort, mass, end) in enumerate(LINKS):
        name, half = f"link{number + 1}", roll * math.pi / 4
        body = body.add_body(
            name=name, pos=pos, quat=[math.cos(half), math.sin(half), 0, 0], gravcomp=1
        )
        body.add_joint(name=name, range=limits, armature=0.1)
        radius = 0.06 if number < 4 else 0.045
        body.add_geom(
            type=SHAPE.mjGEOM_CAPSULE,
            fromto=[0, 0, 0, *end],
            size=[radius, 0, 0],
            mass=mass,
            **ROBOT,
        )
        spec.add_actuator(
            name=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name, ctrlrange=[-effort, effort]
        )
        for kind in ("framepos", "framequat"):
            add_sensor(spec, f"{name}_{kind}", kind, "xbody", name)

    hand = [math.cos(math.pi / 8), 0, 0, -math.sin(math.pi / 8)]
    body.add_geom(
        type=SHAPE.mjGEOM_BOX,
        pos=[0, 0, FLANGE + 0.03],
        quat=hand,
        size=[0.03, 0.1, 0.034],
        mass=0.73,
        **ROBOT,
    )
    body.add_site(name="flange", pos=[0, 0, FLANGE], group=4)
    body.add_site(name="grip", pos=[0, 0, FLANGE + GRIP], quat=hand, group=4)
    add_sensor(spec, "flange", "framepos", "site", "flange")
    for kind in ("framepos", "framequat", "framelinvel", "frameangvel"):
        add_sensor(spec, f"grip_{kind}", kind, "site", "grip")
    for name, side in (("left", 1), ("right", -1)):
        finger = body.add_body(name=name, pos=[0, 0, FLANGE + 0.0584], quat=hand, gravcomp=1)
        # Its 20 N against this damping is the real finger's 0.2 m/s.
        finger.add_joint(
            name=name,
            type=mujoco.mjtJoint.mjJNT_SLIDE,
            axis=[0, side, 0],
            range=[0, 0.04],
            damping=100,
            armature=1,
        )
        finger.add_geom(
            type=SHAPE.mjGEOM_BOX,
            pos=[0, 0.007 * side, 0.028],
            size=[0.01, 0.007, 0.026],
            mass=0.015,
            rgba=[0.2, 0.2, 0.22, 1],
            **ROBOT,
        )
        finger.add_site(name=name, pos=[0, 0.0015 * side, 0.0441], group=4)
        add_servo(spec, name, 5000, 0, 20)
        add_sensor(spec, f"tip_{name}", "framepos", "site", name)

    for edge, x, colour in ((small, -0.2, [0.6, 0.1, 0, 1]), (large, 0.2, [0, 0.4, 0.1, 1])):
        cube = world.add_body(pos=[x, 0.3, table + edge / 2])
        cube.add_freejoint()
        cube.add_geom(type=SHAPE.mjGEOM_BOX, size=[edge / 2] * 3, contype=3, rgba=colour)
    return spec
