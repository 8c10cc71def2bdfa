"""Draws a session's world in a viser scene."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from pql_hydra.core.errors import InputError
from pql_hydra.viewer.cameras import drawn_spec, pose, visible
from pql_hydra.viewer.session import Session

Draw = Callable[[], None]


def stage_for(session: Session, label: str) -> Callable[[Any], Draw]:
    """What sets the scene on a server. Refuses a task that cannot be drawn."""
    if session.physics is not None:
        return lambda server: _mujoco(server, session.task)
    try:
        session.task.sketch() if session.task else np.asarray(session.env.render())[0, 0]
    except NotImplementedError:
        raise InputError(f"{label} cannot be drawn: it has no MuJoCo model or sketch().") from None
    except Exception as error:  # a missing display or package, in someone else's words
        raise InputError(f"{label} cannot be drawn: {type(error).__name__}: {error}") from None
    if session.task is not None:
        return lambda server: _sketch(server, session.task)
    return lambda server: lambda: server.scene.set_background_image(session.env.render())


def _mujoco(server: Any, task: Any) -> Draw:
    import mujoco
    from mjviser import ViserMujocoScene

    model = visible(drawn_spec(task).compile())
    data, scene = mujoco.MjData(model), ViserMujocoScene(server, model, 1)
    scene.camera_tracking_enabled = True
    with server.gui.add_folder("View", order=1000, expand_by_default=False):
        scene.create_scene_gui(camera_distance=1.6 * model.stat.extent)
    lines = None
    if arrows := task.video_arrows():
        colours = np.array([[colour[:3]] * 2 for *_, colour in arrows], float)
        name = f"{scene.fixed_bodies_frame.name}/arrows"
        lines = server.scene.add_line_segments(
            name, np.zeros_like(colours), colours, thickness=model.stat.extent / 90
        )

    def draw() -> None:
        pose(model, data, task)
        scene.update_from_mjdata(data)
        if lines is not None:
            lines.points = np.array([[a.numpy(), b.numpy()] for a, b, _ in task.video_arrows()])

    return draw


def _sketch(server: Any, task: Any) -> Draw:
    def points() -> np.ndarray:
        bars = np.array(task.sketch(), np.float32).reshape(-1, 2, 2)
        return np.insert(bars, 1, 0, axis=2)  # the sketch's y is up

    server.initial_camera.position, server.initial_camera.look_at = (0, -4, 0), (0, 0, 0)
    bars = server.scene.add_line_segments("/sketch", points(), (217, 115, 51), thickness=0.06)
    return lambda: setattr(bars, "points", points())
