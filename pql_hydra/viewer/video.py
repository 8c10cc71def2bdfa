"""The recording process: CHECKPOINT OUT SEED."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Callable, Iterator

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from pql_hydra.core.command import run_command
from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import installed
from pql_hydra.runs.loading import load_saved, saved_env
from pql_hydra.training.recording import choose_gl_backend

# suffix: width, height, frames a second, seconds at most. A GIF is meant for a README.
FORMATS = {".mp4": (640, 480, 30, 20), ".gif": (320, 208, 20, 4)}
Camera = Callable[[], np.ndarray]


def mujoco_camera(task: Any, width: int, height: int) -> Camera:
    """Follows the model's first moving body. A model with no lights gets a plain stage."""
    import mujoco

    spec = mujoco.MjSpec.from_file(str(task.mjcf))
    if not spec.lights:
        spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0.2, 0.3, -1], castshadow=False
        )
        spec.add_texture(
            name="stage_sky", type=mujoco.mjtTexture.mjTEXTURE_SKYBOX, width=8, height=48,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
            rgb1=[0.8, 0.87, 0.95], rgb2=[0.8, 0.87, 0.95],
        )  # fmt: skip
        spec.add_texture(
            name="stage", type=mujoco.mjtTexture.mjTEXTURE_2D, width=128, height=128,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
            rgb1=[0.5, 0.55, 0.6], rgb2=[0.65, 0.7, 0.75],
        )  # fmt: skip
        material = spec.add_material(name="stage", texuniform=True, texrepeat=[0.5, 0.5])
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "stage"
        for geom in spec.geoms:
            if geom.type == mujoco.mjtGeom.mjGEOM_PLANE and not geom.material:
                geom.material, geom.rgba = "stage", [1, 1, 1, 1]
    model = spec.compile()
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    data, renderer, camera = (
        mujoco.MjData(model),
        mujoco.Renderer(model, height, width),
        mujoco.MjvCamera(),
    )
    camera.distance, camera.azimuth, camera.elevation = 1.6 * model.stat.extent, 110, -18
    body = model.jnt_bodyid[0]

    def shoot() -> np.ndarray:
        data.qpos[:] = task.physics.qpos[0].numpy()
        mujoco.mj_forward(model, data)
        camera.lookat[:] = data.subtree_com[body]
        camera.lookat[2] = model.stat.center[2]  # so that the view does not bounce
        renderer.update_scene(data, camera)
        return renderer.render()

    return shoot


def sketch_camera(task: Any, width: int, height: int) -> Camera:
    def shoot() -> np.ndarray:
        try:
            bars = np.array(task.sketch()).reshape(-1, 2, 2)
        except NotImplementedError:
            raise InputError(f"{type(task).__name__} has no sketch() to draw it with.") from None
        image = Image.new("RGB", (width, height), "white")
        for bar in (bars - bars[0, 0]) * [width / 4, -width / 4] + [width / 2, height / 2]:
            ImageDraw.Draw(image).line(bar.ravel().tolist(), (217, 115, 51), width // 50)
        return np.asarray(image)

    return shoot


def frames(checkpoint: str, seed: int, suffix: str) -> tuple[Iterator[Image.Image], float]:
    """The pictures of one episode, and how many of them make a second."""
    from pql_hydra.config.schema import Config
    from pql_hydra.envs.registry import needs_mujoco

    width, height, rate, seconds = FORMATS[suffix]
    agent, content = load_saved(checkpoint)
    config = Config.parse(content["config"])
    gym = config.task.library == "gym"
    if gym:
        content["config"]["task"]["kwargs"]["render_mode"] = "rgb_array"
        content["config"]["task"]["vectorize"] = "sync"
        if installed("mujoco"):
            with contextlib.suppress(InputError):  # the environment may not need OpenGL
                choose_gl_backend()
    elif needs_mujoco(config.task):
        choose_gl_backend()
    env: Any = saved_env(agent, content, 1, "cpu", "auto")
    if gym:
        shoot, dt = env.vector.envs[0].render, 1 / env.vector.metadata.get("render_fps", rate)
    else:
        camera = sketch_camera if env.physics is None else mujoco_camera
        shoot, dt = camera(env.task, width, height), getattr(env.task, "dt", 1 / rate)
    stride = max(1, round(1 / (rate * dt)))

    def episode() -> Iterator[Image.Image]:
        obs = env.reset(seed)
        for index in range(round(seconds / dt)):
            if index % stride == 0:
                yield Image.fromarray(shoot())
            step = env.step(agent(obs))
            if step.terminated or step.truncated or step.bad:
                return
            obs = step.obs

    return episode(), 1 / (stride * dt)


def main(arguments: list[str]) -> None:
    checkpoint, out, seed = arguments[0], Path(arguments[1]).resolve(), int(arguments[2])
    suffix = out.suffix.lower()
    pictures, rate = frames(checkpoint, seed, suffix)
    first = next(pictures)
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(f".{os.getpid()}{suffix}")
    try:
        if suffix == ".gif":
            palette = first.quantize(48)
            rest = [
                picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures
            ]
            palette.save(partial, save_all=True, append_images=rest, duration=1000 / rate, loop=0)
        else:
            with contextlib.closing(
                imageio_ffmpeg.write_frames(partial, first.size, fps=rate)
            ) as writer:
                writer.send(None)
                writer.send(first.tobytes())
                for picture in pictures:
                    writer.send(picture.tobytes())
        os.replace(partial, out)
    finally:
        partial.unlink(missing_ok=True)


if __name__ == "__main__":
    run_command(main)
