"""python -m pql_hydra.evaluate checkpoint=PATH [KEY=VALUE ...]

checkpoint  A checkpoint, or a run folder for its latest one
episodes    How many deterministic episodes, one in each environment (64)
seed        Of the starting states (0)
device      auto, cpu or cuda:N (auto)
sim         Another simulator than the one it was trained on (auto)
max_episode_steps  Where to cut episodes that still run (the run's eval.max_episode_steps)
video       An .mp4 or .gif file to record one more episode to
record      An .npz file to write the episodes to, for algo.demos
task.kwargs.KEY, task.randomize  Other conditions than the run's
-m          Sweep: with values such as KEY=1,2,3, print one table of every combination
out         With -m, a .csv file for that table

The last line printed is JSON, with return_mean, return_std, episodes, terminated_share,
exploded_share, simulator, and mean_NAME for each of the task's named terms. With -m it is a list of
those.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import logging
import math
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from pql_hydra.cli.arguments import command_parser, parse_keys, read_command_line
from pql_hydra.cli.command import run_command
from pql_hydra.config.schema import Device, Episodes, EpisodeSteps, Seed
from pql_hydra.core.env import Env
from pql_hydra.errors import InputError, TrainingError, known_failures
from pql_hydra.imports import require
from pql_hydra.reports.tables import csv_table, text_table
from pql_hydra.runs.conditions import as_overrides, choices
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.loading import load_saved, saved_backend, steps_of
from pql_hydra.runtime.hardware import resolve_device
from pql_hydra.settings import Settings
from pql_hydra.storage.files import write_text

MAX_CONDITIONS = 1000
HIDDEN = ("final_", "episodes", "bad_worlds")  # from the printed table


class EvaluateKeys(Settings):
    checkpoint: str
    episodes: Episodes = 64
    seed: Seed = 0
    device: Device = "auto"
    sim: str = "auto"
    video: Optional[str] = None
    record: Optional[str] = None
    max_episode_steps: Optional[EpisodeSteps] = None


def evaluate_checkpoint(
    checkpoint: str | Path,
    episodes: int = 64,
    *,
    seed: int = 0,
    device: str = "auto",
    sim: str = "auto",
    video: str | Path | None = None,
    record: str | Path | None = None,
    max_episode_steps: int | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> dict[str, Any]:
    """Deterministic episodes, each in its own environment. The result has `return_mean`,
    `return_std` and `episodes`, but no return if every episode exploded. `video` names an .mp4 or
    .gif to record one more episode to, and `record` an .npz to write the episodes to.
    `overrides` change `task.kwargs.*` or `task.randomize`."""
    given = {"episodes": episodes, "seed": seed, "device": device, "sim": sim}
    cut = {"max_episode_steps": max_episode_steps}
    keys = EvaluateKeys.parse({"checkpoint": str(checkpoint), **given, **cut})
    agent, content = load_saved(keys.checkpoint, "python -m pql_hydra.evaluate checkpoint=")
    from pql_hydra.demos import recording
    from pql_hydra.envs.factory import build_env
    from pql_hydra.runs.fit import require_fit
    from pql_hydra.training.evaluation import CUT, evaluate, warn_of_explosions
    from pql_hydra.training.recording import Recording

    file, overrides = find_checkpoint(checkpoint), as_overrides(overrides)
    device = resolve_device("device", keys.device)
    backend = saved_backend(content, file, overrides, device, keys.sim.lower())
    demos = None if record is None else recording.checked_path("record", record)
    if video is not None:
        if Path(video).suffix.lower() not in (".mp4", ".gif"):
            raise InputError(f"video={video}: must end in .mp4 or .gif.")
        if not backend.draws:
            raise InputError(f"video={video}: the run's simulator draws nothing to record.")
        require("imageio_ffmpeg", "video")
    with known_failures():
        env = build_env(backend, keys.episodes, device, secondary=True, seed=keys.seed)
    with contextlib.closing(env), known_failures():
        require_fit(content, str(file), env, backend)
        limit = keys.max_episode_steps or content["config"]["eval"]["max_episode_steps"]
        recorded = None if demos is None else recording.RecordedEnv(env)
        result = evaluate(
            agent.to(device),
            recorded or env,
            keys.seed,
            max_steps=limit,
            run_steps=steps_of(content),
            cuda_graphs=backend.cuda_graphs,
        )
        if result["exploded_share"]:
            warn_of_explosions(result, env)
        if demos and recorded:
            recording.write(recorded.episodes(), demos)
    if result["exploded_share"] == 1:  # no episode has a return, and 0 would beat any cost
        del result["return_mean"], result["return_std"]
    if "cut_share" in result:
        logging.getLogger("pql_hydra").warning(CUT, "max_episode_steps")
    if video is not None:
        out = Path(video).expanduser()
        if problem := Recording(file, out, keys.seed, backend, overrides).wait():
            raise TrainingError(problem)
    return {**result, "simulator": backend.engine_name()}


def record_episodes(
    policy: Any,
    env: Env,
    path: str | Path,
    seed: int = 0,
) -> dict[str, float]:
    """Write one episode from each environment of `env` to an .npz file for `algo.demos`, and
    return their evaluation. `policy` is an agent, or maps a batch of raw observations to the
    task's actions."""
    from pql_hydra.core.agent import Agent
    from pql_hydra.demos import recording
    from pql_hydra.training.evaluation import evaluate

    policy = getattr(policy, "agent", policy)  # of a managed one
    if isinstance(policy, Agent) and policy.spec != env.spec:
        raise InputError(
            f"The policy has other sizes or action bounds than env: {policy.spec.describe()}, "
            f"beside {env.spec.describe()}."
        )
    if isinstance(policy, Agent):
        policy = copy.deepcopy(policy).to(env.device)
    file, recorded = recording.checked_path("path", path), recording.RecordedEnv(env)
    result = evaluate(policy, recorded, seed)
    recording.write(recorded.episodes(), file)
    return result


def _evaluated(arguments: Sequence[str]) -> dict[str, Any]:
    overrides = [x for x in arguments if x.lstrip("+").startswith("task.")]
    keys = parse_keys(EvaluateKeys, [x for x in arguments if x not in overrides])
    return evaluate_checkpoint(**keys.model_dump(), overrides=overrides)


def sweep(arguments: list[str]) -> None:
    """Every combination of the values given, as a table and then as one line of JSON."""
    out = next((x.partition("=")[2] for x in arguments if x.startswith("out=")), None)
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise InputError(f"out={out}: must end in .csv.")
    for key in {"video", "record"} & {x.partition("=")[0] for x in arguments}:
        raise InputError(f"{key}= records one condition, so it does not go with -m.")
    options = [choices(x) for x in arguments if not x.startswith("out=")]
    if (count := math.prod(map(len, options))) > MAX_CONDITIONS:
        raise InputError(f"That makes {count:,} conditions, and the limit is {MAX_CONDITIONS:,}.")
    results: list[dict[str, Any]] = []
    try:
        for picked in itertools.product(*options):
            varied = dict(x.split("=", 1) for x, among in zip(picked, options) if len(among) > 1)
            results.append({**varied, **_evaluated(picked)})
    finally:  # a bad condition loses none of those before it
        columns = list(dict.fromkeys(key for result in results for key in result))
        rows = [columns, *([result.get(key, "") for key in columns] for result in results)]
        if results:
            print(text_table(_shown(results, columns)))
            print(json.dumps(results))
        if results and out is not None:
            try:
                write_text(Path(out).expanduser(), csv_table(rows))
            except OSError as error:
                raise InputError(f"out={out}: cannot write there ({error.strerror}).") from None


def _shown(results: list[dict[str, Any]], columns: list[str]) -> list[list[str]]:
    """The printed table. A flag has its share of episodes, in place of its mean over steps."""
    flags = [key.replace("share_", "mean_", 1) for key in columns if key.startswith("share_")]
    shown = [key for key in columns if not key.startswith(HIDDEN) and key not in flags]
    values = ([result.get(key, "") for key in shown] for result in results)
    return [
        shown,
        *([f"{x:.4g}" if isinstance(x, float) else str(x) for x in row] for row in values),
    ]


def main(arguments: list[str]) -> None:
    parser = command_parser("evaluate", __doc__)
    parser.add_argument("--multirun", "-m", action="store_true")
    args = read_command_line(parser, arguments)
    if args.multirun:
        sweep(args.overrides)
    else:
        print(json.dumps(_evaluated(args.overrides)))


if __name__ == "__main__":
    run_command(main)
