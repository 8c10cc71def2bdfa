"""python -m pql_hydra.evaluate checkpoint=PATH [KEY=VALUE ...]

checkpoint  A checkpoint, or a run folder for its latest one
episodes    How many deterministic episodes, one in each world (64)
seed        Of the starting states (0)
device      auto, cpu or cuda:N (auto)
sim         Another simulator than the one it was trained on (auto)
max_episode_steps  Where to cut episodes that still run (the run's eval.max_episode_steps)
video       An .mp4 or .gif file to record one more episode to
task.kwargs.KEY, task.randomize  Other conditions than the run's

The last line printed is JSON, with return_mean, return_std, episodes, terminated_share, and
mean_NAME for each of the task's named terms.
"""

from __future__ import annotations

import contextlib
import json
import logging
from pathlib import Path
from typing import Optional, Sequence

from pql_hydra.config.conditions import changed_task
from pql_hydra.config.hardware import resolve_device
from pql_hydra.config.schema import Device, Episodes, EpisodeSteps, Seed
from pql_hydra.core.command import parse_arguments, run_command
from pql_hydra.core.errors import InputError, TrainingError, known_failures
from pql_hydra.core.imports import require
from pql_hydra.core.settings import Settings
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.loading import load_saved, saved_backend


class EvaluateKeys(Settings):
    checkpoint: str
    episodes: Episodes = 64
    seed: Seed = 0
    device: Device = "auto"
    sim: str = "auto"
    video: Optional[str] = None
    max_episode_steps: Optional[EpisodeSteps] = None


def evaluate_checkpoint(
    checkpoint: str | Path,
    episodes: int = 64,
    *,
    seed: int = 0,
    device: str = "auto",
    sim: str = "auto",
    video: str | Path | None = None,
    max_episode_steps: int | None = None,
    overrides: Sequence[str] = (),
) -> dict[str, float]:
    """Deterministic episodes, one in each of `episodes` worlds. The result has `return_mean`,
    `return_std` and `episodes`. `video` names an .mp4 or .gif to record one more episode to.
    `overrides` change `task.kwargs.*` or `task.randomize`."""
    given = {"episodes": episodes, "seed": seed, "device": device, "sim": sim}
    cut = {"max_episode_steps": max_episode_steps}
    keys = EvaluateKeys.parse({"checkpoint": str(checkpoint), **given, **cut})
    agent, content = load_saved(keys.checkpoint, "python -m pql_hydra.evaluate checkpoint=")
    from pql_hydra.envs.factory import build_env
    from pql_hydra.training.evaluation import CUT, evaluate
    from pql_hydra.training.recording import Recording

    if overrides and "config" in content:
        content["config"]["task"] = changed_task(content["config"]["task"], overrides)
    device = resolve_device("device", keys.device)
    backend = saved_backend(content, device, keys.sim.lower())
    if video is not None:
        if Path(video).suffix.lower() not in (".mp4", ".gif"):
            raise InputError(f"video={video}: must end in .mp4 or .gif.")
        if not saved_backend(content, "cpu", "auto").draws:
            raise InputError(f"video={video}: the run's simulator draws nothing to film.")
        require("imageio_ffmpeg", "video")
    with known_failures():
        env = build_env(backend, keys.episodes, device, secondary=True, seed=keys.seed)
    with contextlib.closing(env), known_failures():
        if env.spec.describe() != agent.spec.describe():
            raise InputError(
                f"The checkpoint is for other dimensions: {agent.spec.describe()}, but "
                f"{backend.task.label} now has {env.spec.describe()}."
            )
        limit = keys.max_episode_steps or content["config"]["eval"]["max_episode_steps"]
        result = evaluate(agent.to(device), env, keys.seed, max_steps=limit)
    if "cut_share" in result:
        logging.getLogger("pql_hydra").warning(CUT, "max_episode_steps")
    if video is not None:
        out = Path(video).expanduser()
        if problem := Recording(find_checkpoint(checkpoint), out, keys.seed, backend).wait():
            raise TrainingError(problem)
    return result


def main(arguments: list[str]) -> None:
    overrides = [x for x in arguments if x.lstrip("+").startswith("task.")]
    keys = parse_arguments(EvaluateKeys, [x for x in arguments if x not in overrides], __doc__)
    print(json.dumps(evaluate_checkpoint(**keys.model_dump(), overrides=overrides)))


if __name__ == "__main__":
    run_command(main)
