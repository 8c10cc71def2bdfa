"""Draws environment 0 of a task, with no display."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any, Callable

import numpy as np
from PIL import Image, ImageDraw

from pql_hydra.errors import InputError

Camera = Callable[[], np.ndarray]
REFERENCE_RGBA = (0.1, 0.8, 0.3, 0.5)
REFERENCE_GAP = 0.45  # from the robot along x, times the model's extent


def drawn_spec(task: Any) -> Any:
    import mujoco

    source = task.physics.source
    is_spec = isinstance(source, mujoco.MjSpec)
    return source.copy() if is_spec else mujoco.MjSpec.from_file(str(source))


def visible(model: Any) -> Any:
    """A robot whose geoms are all in the groups that start hidden is shown all the same."""
    if (model.geom_group[model.geom_bodyid > 0] > 2).all():
        model.geom_group[:] = 0
    return model


def pose(model: Any, data: Any, task: Any) -> None:
    """Put `data` in the state of the task's environment 0."""
    import mujoco

    for name in ("qpos", "mocap_pos", "mocap_quat"):
        getattr(data, name)[:] = getattr(task.physics, name)[0].numpy()
    mujoco.mj_forward(model, data)


def pose_reference(model: Any, data: Any, task: Any) -> None:
    """Put `data` in the pose that environment 0 should have, beside wherever the robot is."""
    import mujoco

    data.qpos[:] = task.video_reference().numpy()
    data.qpos[:2] = task.physics.qpos[0, :2].numpy()
    data.qpos[0] += REFERENCE_GAP * model.stat.extent
    mujoco.mj_kinematics(model, data)


def _add_reference(model: Any, data: Any, scene: Any) -> None:
    import mujoco

    first, moving = scene.ngeom, mujoco.mjtCatBit.mjCAT_DYNAMIC.value
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        geom.rgba, geom.matid = REFERENCE_RGBA, -1


def followed_body(model: Any) -> int | None:
    """The robot's base, or None for a hand or an arm that is fixed in place. The robot is what
    the actuators drive, so a loose object is not followed."""
    import mujoco

    driven = model.actuator_trnid[model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), 0]
    trees = model.body_rootid[model.jnt_bodyid]  # of each joint
    if not len(trees):
        return None
    first_joint = np.flatnonzero(trees == trees[driven[0] if len(driven) else 0])[0]
    base = int(model.jnt_bodyid[first_joint])
    travelling = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)
    return base if np.isin(model.jnt_type[model.jnt_bodyid == base], travelling).any() else None


def mujoco_camera(task: Any, width: int, height: int) -> Camera:
    """Follows the robot. A model with no lights gets a plain stage."""
    import mujoco

    spec = drawn_spec(task)
    spec.compiler.discardvisual = False  # a URDF's default, which would discard the stage too
    if not spec.lights:
        spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0.2, 0.3, -1], castshadow=False
        )
        spec.add_texture(
            name="stage_sky",
            type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
            width=8,
            height=48,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
            rgb1=[0.8, 0.87, 0.95],
            rgb2=[0.8, 0.87, 0.95],
        )
        spec.add_texture(
            name="stage",
            type=mujoco.mjtTexture.mjTEXTURE_2D,
            width=128,
            height=128,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
            rgb1=[0.5, 0.55, 0.6],
            rgb2=[0.65, 0.7, 0.75],
        )
        material = spec.add_material(name="stage", texuniform=True, texrepeat=[0.5, 0.5])
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "stage"
        for geom in spec.geoms:
            ground = geom.type in (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
            if ground and not geom.material:
                geom.material, geom.rgba = "stage", [1, 1, 1, 1]
    model = visible(spec.compile())
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    renderer = mujoco.Renderer(model, height, width)
    camera.distance, camera.azimuth, camera.elevation = 1.6 * model.stat.extent, 110, -18
    body = followed_body(model)
    on_terrain = bool(model.nhfield)
    reference = None if task.video_reference() is None else mujoco.MjData(model)

    def render() -> np.ndarray:
        pose(model, data, task)
        camera.lookat[:] = model.stat.center if body is None else data.subtree_com[body]
        if not on_terrain:
            camera.lookat[2] = model.stat.center[2]  # so that the view does not bounce
        if reference is not None:
            pose_reference(model, reference, task)
            camera.lookat[:2] = (data.qpos[:2] + reference.qpos[:2]) / 2
        renderer.update_scene(data, camera)
        if reference is not None:
            _add_reference(model, reference, renderer.scene)
        scene, arrow = renderer.scene, mujoco.mjtGeom.mjGEOM_ARROW
        for start, end, colour in task.video_arrows():
            geom = scene.geoms[scene.ngeom]
            scene.ngeom += 1
            mujoco.mjv_initGeom(
                geom, arrow, np.zeros(3), np.zeros(3), np.zeros(9), np.array(colour, np.float32)
            )
            ends = start.double().numpy(), end.double().numpy()
            mujoco.mjv_connector(geom, arrow, model.stat.extent / 90, *ends)
        return renderer.render()

    return render


def sketch_camera(task: Any, width: int, height: int) -> Camera:
    def render() -> np.ndarray:
        try:
            bars = np.array(task.sketch()).reshape(-1, 2, 2)
        except NotImplementedError:
            raise InputError(f"{type(task).__name__} has no sketch() to draw it with.") from None
        image = Image.new("RGB", (width, height), "white")
        for bar in (bars - bars[0, 0]) * [width / 4, -width / 4] + [width / 2, height / 2]:
            ImageDraw.Draw(image).line(bar.ravel().tolist(), (217, 115, 51), width // 50)
        return np.asarray(image)

    return render


def choose_gl_backend() -> bool:
    """Set MUJOCO_GL to a backend that works with no display, unless the user has set it."""
    if "MUJOCO_GL" in os.environ or sys.platform != "linux":
        return True
    probe = [sys.executable, "-c", "import mujoco; mujoco.GLContext(8, 8).make_current()"]
    for backend in ("egl", "osmesa", *(["glfw"] if os.environ.get("DISPLAY") else [])):
        environment = {**os.environ, "MUJOCO_GL": backend}
        if not subprocess.run(probe, env=environment, capture_output=True).returncode:
            os.environ["MUJOCO_GL"] = backend
            return True
    return False
