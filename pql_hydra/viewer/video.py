"""The recording process: CHECKPOINT OUT SEED [KEY=VALUE ...], with the backend's handover on
standard input."""

from __future__ import annotations

import contextlib
import pickle
import sys
from itertools import chain
from pathlib import Path
from typing import Iterator, Sequence

import imageio_ffmpeg
import numpy as np
from PIL import Image

from pql_hydra.cli.command import run_command
from pql_hydra.errors import InputError
from pql_hydra.imports import installed
from pql_hydra.runs.loading import load_saved, saved_backend, steps_of
from pql_hydra.storage.files import replacing
from pql_hydra.viewer.cameras import choose_gl_backend, mujoco_camera, sketch_camera

# suffix: width, height, frames a second, seconds at most. A GIF is meant for a README.
FORMATS = {".mp4": (640, 480, 30, 20), ".gif": (320, 208, 20, 4)}


def frames(
    checkpoint: str, seed: int, suffix: str, overrides: Sequence[str] = ()
) -> tuple[Iterator[Image.Image], float]:
    """The pictures of one episode, and how many of them make a second."""
    width, height, fps, seconds = FORMATS[suffix]
    has_gl = installed("mujoco") and choose_gl_backend()
    agent, content = load_saved(checkpoint)
    from pql_hydra.core.policy_state import PolicyState
    from pql_hydra.envs.factory import drawn_env
    from pql_hydra.envs.task_env import TaskEnv
    from pql_hydra.envs.wrappers import innermost

    if handover := sys.stdin.buffer.read():
        pickle.loads(handover)()
    backend = saved_backend(content, Path(checkpoint), overrides)
    env = drawn_env(backend, seed)
    env.set_run_steps(steps_of(content))
    render, dt = env.render, env.dt
    if isinstance(inner := innermost(env), TaskEnv):
        if inner.physics is not None and not has_gl:
            raise InputError("there is no OpenGL. On Debian or Ubuntu: apt install libosmesa6")
        camera = sketch_camera if inner.physics is None else mujoco_camera
        render = camera(inner.task, width, height)
    stride = max(1, round(1 / (fps * dt)))

    def episode() -> Iterator[Image.Image]:
        obs, policy_state = env.reset(seed), PolicyState(agent, env.num_envs)
        for index in range(round(seconds / dt)):
            if index % stride == 0:
                yield Image.fromarray(render())
            step = policy_state.step(agent, env, obs)
            if step.terminated or step.truncated or step.bad:
                return
            obs = step.obs

    return episode(), 1 / (stride * dt)


def main(arguments: list[str]) -> None:
    checkpoint, out, seed = arguments[0], Path(arguments[1]).resolve(), int(arguments[2])
    suffix = out.suffix.lower()
    pictures, fps = frames(checkpoint, seed, suffix, arguments[3:])
    first = next(pictures)
    with replacing(out) as partial:
        if suffix == ".gif":
            every = [first, *pictures]
            samples = np.concatenate([np.asarray(x) for x in every[:: 1 + len(every) // 8]])
            palette = Image.fromarray(samples).quantize(48)
            head, *rest = (x.quantize(palette=palette, dither=Image.Dither.NONE) for x in every)
            head.save(partial, save_all=True, append_images=rest, duration=1000 / fps, loop=0)
            return
        writer = imageio_ffmpeg.write_frames(partial, first.size, fps=fps)
        with contextlib.closing(writer):
            for data in chain([None, first.tobytes()], (x.tobytes() for x in pictures)):
                writer.send(data)


if __name__ == "__main__":
    run_command(main)
