"""python -m pql_hydra.play checkpoint=RUN [KEY=VALUE ...]
python -m pql_hydra.play task=NAME [KEY=VALUE ...] [--config-dir DIR]

Shows one environment live in a browser.

checkpoint  A checkpoint, or a run folder, whose newest weights are followed while it trains.
            If the run has yet to save one, play waits for it
task        An untrained task, with any of the train command's keys
task.kwargs.KEY, task.randomize  With a checkpoint, other conditions than the run's
seed        Of the starting states (0)
host        The address to listen on (127.0.0.1). Whoever can reach it can steer
port        The first free one from here on is taken (8080)
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Optional

from pydantic import Field
from typing_extensions import Annotated

from pql_hydra.cli.arguments import command_parser, parse_keys, read_command_line
from pql_hydra.cli.command import run_command
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Seed
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.registry import backend_of
from pql_hydra.errors import InputError, known_failures
from pql_hydra.imports import installed, require
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.loading import read_agent, saved_backend
from pql_hydra.settings import Settings, whole_number
from pql_hydra.viewer.waiting import wait_for_checkpoint


class PlayKeys(Settings):
    checkpoint: Optional[str] = None
    seed: Seed = 0
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"  # an empty one would mean all
    port: Annotated[int, whole_number(1024, 65000)] = 8080


def _backend(checkpoint: Path | None, overrides: list[str], config_dir: str | None) -> Backend:
    if checkpoint is not None:
        content = read_agent(checkpoint, "python -m pql_hydra.play checkpoint=")
        return saved_backend(content, checkpoint, overrides)
    if "task" not in map(key_of, overrides):
        raise InputError("Give checkpoint=RUN, or task=NAME for an untrained task.")
    composer = Composer(config_dir)
    config = resolve(composer.request(composer.overrides([*overrides, "device=cpu"])).values)
    return backend_of(config.task, config.sim)


def main(arguments: list[str]) -> None:
    parser = command_parser("play", __doc__)
    parser.add_argument("--config-dir", "-cd")
    args = read_command_line(parser, arguments)
    own = [x for x in args.overrides if key_of(x) in PlayKeys.model_fields]
    keys = parse_keys(PlayKeys, own)
    if not installed("mjviser"):  # which is not imported yet, as that would load MuJoCo
        require("mjviser", "play")
    checkpoint = None
    if keys.checkpoint:
        wait_for_checkpoint(keys.checkpoint)
        checkpoint = find_checkpoint(keys.checkpoint)
    backend = _backend(checkpoint, [x for x in args.overrides if x not in own], args.config_dir)
    if not backend.draws:
        raise InputError(
            f"{backend.task.label} cannot be drawn: {backend.describe()} gives no picture."
        )
    import torch

    from pql_hydra.envs.factory import drawn_env
    from pql_hydra.viewer.cameras import choose_gl_backend
    from pql_hydra.viewer.session import Session

    if backend.family != "mujoco" and installed("mujoco"):  # it draws itself
        choose_gl_backend()
    from pql_hydra.viewer.browser import serve

    torch.set_num_threads(1)  # a run may be training beside it
    untrained = checkpoint is None  # then its keys are checked as a new run's are
    with known_failures(), contextlib.closing(drawn_env(backend, keys.seed, untrained)) as env:
        session = Session(env, checkpoint, keys.seed, backend)
        serve(session, backend.task.label, keys.host, keys.port)


if __name__ == "__main__":
    run_command(main)
