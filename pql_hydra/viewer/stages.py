"""Draws a session's environment in a viser scene."""

from __future__ import annotations

from typing import Any, Callable, List, NamedTuple, Sequence, Tuple

import numpy as np

from pql_hydra.core.env import Env
from pql_hydra.errors import InputError
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.viewer.cameras import (
    REFERENCE_RGBA,
    drawn_spec,
    followed_body,
    pose,
    pose_reference,
    visible,
)
from pql_hydra.viewer.session import Session

ARROWS = ("commanded velocity", "actual velocity")  # of a legged task
Legend = List[Tuple[Sequence[float], str]]


class Stage(NamedTuple):
    draw: Callable[[], None]
    legend: Legend  # RGB colours, and what they stand for


def stage_for(session: Session, label: str) -> Callable[[Any], Stage]:
    """What sets the scene on a server. Refuses a task that cannot be drawn."""
    if session.physics is not None:
        return lambda server: _mujoco(server, session)
    try:
        session.task.sketch() if session.task else np.asarray(session.env.render())[0, 0]
    except NotImplementedError:
        raise InputError(f"{label} cannot be drawn: it has no MuJoCo model or sketch().") from None
    except Exception as error:  # a missing display or package, in someone else's words
        raise InputError(f"{label} cannot be drawn: {type(error).__name__}: {error}") from None
    if session.task is not None:
        return lambda server: _sketch(server, session.task)
    return lambda server: _pictures(server, session.env)


def _mujoco(server: Any, session: Session) -> Stage:
    import mujoco
    from mjviser import ViserMujocoScene

    task = session.task
    model = visible(drawn_spec(task).compile())
    ghosts = _take_ghosts(model)
    data, scene = mujoco.MjData(model), ViserMujocoScene(server, model, 1)
    if (base := followed_body(model)) is not None:
        scene._tracked_body_id = base  # mjviser takes the first body that moves
        scene.camera_tracking_enabled = True
    with server.gui.add_folder("View", order=1000, expand_by_default=False):
        scene.create_scene_gui(camera_distance=1.6 * model.stat.extent)
    world = scene.fixed_bodies_frame.name  # which mjviser shifts, to follow the robot
    legend: Legend = []
    meshes = {}
    for geom, (mesh, rgba) in ghosts.items():
        meshes[geom] = _add_translucent(server, f"{world}/ghost{geom}", mesh, rgba)
        name = model.body(model.geom_bodyid[geom]).name
        if name and (entry := (rgba[:3], f"{name} (translucent)")) not in legend:
            legend.append(entry)
    draw_reference = None
    if task.video_reference() is not None:
        draw_reference = _reference(server, f"{world}/reference", model, task)
        legend.append((REFERENCE_RGBA[:3], "the clip (translucent)"))
    lines = None
    if arrows := task.video_arrows():
        colours = np.array([[colour[:3]] * 2 for *_, colour in arrows], float)
        lines = server.scene.add_line_segments(
            f"{world}/arrows", np.zeros_like(colours), colours, thickness=model.stat.extent / 90
        )
        if type(task).video_arrows is CommandedTask.video_arrows:
            legend += zip(colours[:, 0].tolist(), ARROWS)

    def draw() -> None:
        pose(model, data, task)
        scene.update_from_mjdata(data)
        for geom, mesh in meshes.items():
            body = model.geom_bodyid[geom]
            mesh.position, mesh.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
        if draw_reference is not None:
            draw_reference()
        if lines is not None:
            lines.points = np.array([[a.numpy(), b.numpy()] for a, b, _ in task.video_arrows()])

    return Stage(draw, legend)


def _add_translucent(server: Any, name: str, mesh: Any, rgba: tuple[float, ...]) -> Any:
    return server.scene.add_mesh_simple(
        name,
        mesh.vertices,
        mesh.faces,
        color=rgba[:3],
        opacity=rgba[3],
        flat_shading=True,
        cast_shadow=False,
    )


def _reference(server: Any, name: str, model: Any, task: Any) -> Callable[[], None]:
    """Adds a translucent copy of the robot, and returns what moves it."""
    import mujoco
    from mjviser.conversions import merge_geoms

    data, meshes = mujoco.MjData(model), {}
    shown = (model.geom_bodyid > 0) & (model.geom_group <= 2)
    for body in np.unique(model.geom_bodyid[shown]):
        mesh = merge_geoms(model, np.flatnonzero(shown & (model.geom_bodyid == body)).tolist())
        meshes[body] = _add_translucent(server, f"{name}{body}", mesh, REFERENCE_RGBA)

    def draw() -> None:
        pose_reference(model, data, task)
        for body, mesh in meshes.items():
            mesh.position, mesh.wxyz = data.xpos[body].copy(), data.xquat[body].copy()

    return draw


def _take_ghosts(model: Any) -> dict[int, tuple[Any, tuple[float, ...]]]:
    """The mesh and colour of each translucent geom on a mocap body, such as a goal. They are
    hidden in `model`, as mjviser would draw them solid."""
    from mjviser.conversions import merge_geoms

    alpha = model.geom_rgba[:, 3]
    on_mocap = model.body_mocapid[model.geom_bodyid] >= 0
    ghosts = {}
    for geom in np.flatnonzero(on_mocap & (model.geom_group <= 2) & (alpha > 0) & (alpha < 1)):
        ghosts[int(geom)] = merge_geoms(model, [geom]), tuple(model.geom_rgba[geom].tolist())
        alpha[geom] = 0
    return ghosts


def _pictures(server: Any, env: Env) -> Stage:
    """On a screen in the scene, which keeps their shape. A background would be stretched."""
    first = np.asarray(env.render())
    height, width = np.array(first.shape[:2]) / max(first.shape[:2])
    server.initial_camera.position, server.initial_camera.look_at = (0, -0.8, 0), (0, 0, 0)
    upright = (0.5**0.5, -(0.5**0.5), 0, 0)
    screen = server.scene.add_image("/picture", first, width, height, wxyz=upright)
    return Stage(lambda: setattr(screen, "image", np.asarray(env.render())), [])


def _sketch(server: Any, task: Any) -> Stage:
    def points() -> np.ndarray:
        bars = np.array(task.sketch(), np.float32).reshape(-1, 2, 2)
        return np.insert(bars, 1, 0, axis=2)  # the sketch's y is up

    server.initial_camera.position, server.initial_camera.look_at = (0, -4, 0), (0, 0, 0)
    bars = server.scene.add_line_segments("/sketch", points(), (217, 115, 51), thickness=0.06)
    return Stage(lambda: setattr(bars, "points", points()), [])
