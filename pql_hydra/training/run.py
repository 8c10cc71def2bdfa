"""Starts or resumes a run. The command line, sweeps and the Python API all come through here.

Importing this imports no torch: `resolve` may have to import a simulator first.
"""

from __future__ import annotations

import logging
import shlex
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Sequence

from pql_hydra.config.composer import Request
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Config
from pql_hydra.config.yaml_file import dump_yaml
from pql_hydra.distributed.place import Place
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.stored_model import MOTION_FOLDER, StoredModel, holds_foreign_folder, store
from pql_hydra.errors import InputError, known_failures
from pql_hydra.motions.keys import MOTION
from pql_hydra.runs.folder import RunFolder, git_commit, read_json, versions, write_json
from pql_hydra.runs.metrics import read_rows
from pql_hydra.runs.objective import goal_reached
from pql_hydra.runs.recovery import alternative, intact, read_saved, require_agreement, saved_config
from pql_hydra.runs.resumed_config import BUDGETS, MODEL, resumed_values
from pql_hydra.runtime.allocator import collector_paused
from pql_hydra.storage.episodes import read_episodes
from pql_hydra.storage.files import atomic_write, set_aside, write_text
from pql_hydra.training.processes import build_trainers, follow, joining
from pql_hydra.training.signals import handling, raise_interrupted
from pql_hydra.training.timers import Progress

if TYPE_CHECKING:
    from pql_hydra.distributed.team import Team
    from pql_hydra.training.trainer import Trainer

log = logging.getLogger(__name__)
TRAIN = "python -m pql_hydra.train"


def run(request: Request, team: Team | None = None) -> dict[str, Any]:
    """Train as `request` asks, and return the summary. With a `team`, this is its leader."""
    started = time.perf_counter()
    with handling(raise_interrupted), known_failures():
        if request.values.get("resume") is not None:
            return _resume(request, started, team)
        folder = RunFolder(request.folder)
        folder.require_unused()
        with collector_paused():
            trainer = build_trainers(team, resolve(request.values))
        with closing(trainer), folder.held():
            folder.require_unused()  # another process may have been quicker
            return train_in(folder, trainer, time.perf_counter() - started)


def run_together(request: Request, place: Place) -> None:
    """`run`, for one of the processes that torchrun has started."""
    values = values_to_run(request)
    with handling(raise_interrupted), known_failures(), joining(place, values) as team:
        if place.rank:
            follow(team)
        else:
            run(request, team)


def values_to_run(request: Request) -> dict[str, Any]:
    if request.values.get("resume") is None:
        return request.values
    return resumed_values(saved_config(_saved_run(request)[0])[0], request)


def _saved_run(request: Request) -> tuple[RunFolder, Path]:
    """The folder that `resume` names, or whose checkpoint it names, and that checkpoint."""
    path = Path(str(request.values["resume"])).expanduser().resolve()
    if path.match("checkpoints/step_*.pt"):
        raise InputError(f"{path} is too small to resume. Start a new run with init_from={path}")
    is_file = path.name in ("latest.pt", "best.pt")
    folder = RunFolder(path.parent.parent if is_file else path)
    if not folder.is_used:
        raise InputError(f"resume={path}: must be a run's folder, and this has no config.yaml.")
    return folder, path if is_file else folder.latest


def _checkpoint_to_resume(folder: RunFolder, file: Path, finished: bool) -> dict[str, Any] | None:
    """None for a run that was killed before its first save, which starts again."""
    if file == folder.best and intact(folder.latest):
        raise InputError(
            f"{folder.latest} is intact, and going on from best.pt would replace it. "
            f"Use resume={folder.path}."
        )
    try:
        if not file.exists() and file == folder.latest:
            rows = read_rows(folder.metrics)
            if finished or any(x.get("value_updates") or x.get("policy_updates") for x in rows):
                raise InputError(f"{file} is missing, and starting again would erase the results.")
            return None
        content = read_saved(file)
        if "engine" not in content:
            raise InputError(f"{file} holds weights only, so it cannot be resumed.")
    except InputError as error:
        again = shlex.quote(str(folder.config))
        way = alternative(file, f"{TRAIN} resume=") or f" To start over: {TRAIN} --config {again}"
        raise InputError(f"{error}{way}") from None
    return content


def _resume(request: Request, started: float, team: Team | None) -> dict[str, Any]:
    folder, file = _saved_run(request)
    if "hydra.run.dir" in request.given and request.folder != folder.path:
        raise InputError("hydra.run.dir cannot apply to a resumed run, which continues in place.")
    with folder.held():
        saved, config_is_intact = saved_config(folder)
        with suppress(InputError):  # before torch loads. `resolve` will say what is wrong
            parsed = Config.parse(saved)
            backend_of(parsed.task, parsed.sim).prepare()
        summary = read_json(folder.summary, status=str)
        finished = summary.get("status") == "finished"
        checkpoint = _checkpoint_to_resume(folder, file, finished)
        if checkpoint is not None:
            require_agreement(folder, saved, checkpoint["config"], request.given)
            if checkpoint["engine"].get("processes", 1) != (team.place.size if team else 1):
                saved["threads"] = saved["sim"]["threads"] = "auto"  # each has other cores now
        config = resolve(resumed_values(saved, request))
        if checkpoint is not None and file == folder.latest:
            spent = Progress(**checkpoint["progress"]).charged(checkpoint["engine"]["counters"])
            last = {"eval/return": summary.get("eval_return")}
            last.setdefault(f"eval/{config.eval.metric}", summary.get("eval_score"))
            if finished and (key := goal_reached(config, last)):
                way = "Lower" if key == "stop_at" and config.eval.lower_is_better else "Raise"
                print(
                    f"{folder.path} has reached {key}={getattr(config, key):g}. {way} it to go on."
                )
                return summary
            if config.budget_used(*spent) >= 1:
                if finished:
                    print(
                        f"{folder.path} has spent its budget, at {spent[0]:,} steps and "
                        f"{spent[1]:.0f} s. Raise {' or '.join(BUDGETS)} to go on."
                    )
                    return summary
                if any(key in request.given for key in BUDGETS):
                    print("The budget is already spent, so this only evaluates and finishes.")
        stored = MODEL not in request.given, MOTION not in request.given
        trainer = build_trainers(team, config, checkpoint, file, stored)
        del checkpoint  # which maps a file that is about to be replaced
        with closing(trainer):
            best = _progress_at_best(folder)  # which may be newer
            trainer.progress.best_return = best.best_return
            trainer.progress.best_score = best.best_score
            if not config_is_intact:
                set_aside(folder.config)
            if file == folder.best:
                set_aside(folder.latest)
                with atomic_write(folder.latest) as copy:
                    copy.write(file.read_bytes())
            return train_in(folder, trainer, time.perf_counter() - started)


def _progress_at_best(folder: RunFolder) -> Progress:
    if best := intact(folder.best):
        return Progress(**best["progress"])
    if folder.best.exists():
        log.warning("%s is damaged. The next evaluation takes its place.", folder.best)
        set_aside(folder.best)
    return Progress()


def _keep_model(folder: RunFolder, trainer: Trainer) -> None:
    """Gives the folder a copy of the robot, unless it has one. An older run gets it on resuming."""
    if trainer.model_files is None:
        return
    if folder.is_used and StoredModel.of_run(folder.path):
        return
    if not holds_foreign_folder(folder.path):
        store(trainer.model_files, folder.path, trainer.backend.model_key())
    elif not folder.is_used:
        raise InputError(
            f"{folder.path} has something called model, which is where a run keeps its robot. "
            "Choose another hydra.run.dir."
        )


def _keep_motion(folder: RunFolder, trainer: Trainer) -> None:
    is_kept = folder.is_used and StoredModel.of_run(folder.path, MOTION_FOLDER)
    if trainer.motion_files and StoredModel.of_run(folder.path) and not is_kept:
        store(trainer.motion_files, folder.path, trainer.backend.motion_key(), MOTION_FOLDER)


def _keep_demos(folder: RunFolder, trainer: Trainer) -> None:
    if trainer.demos is None:
        return
    with suppress(InputError):
        if read_episodes(folder.demos).digest() == trainer.demos.digest():
            return
    if folder.demos.exists() and not folder.is_used:
        raise InputError(
            f"{folder.demos} is where a run keeps its demonstrations, and holds something else. "
            "Choose another hydra.run.dir."
        )
    set_aside(folder.demos)
    trainer.demos.write(folder.demos)


def train_in(
    folder: RunFolder, trainer: Trainer, startup_seconds: float, callbacks: Sequence[Any] = ()
) -> dict[str, Any]:
    """Spend the trainer's budget in `folder`, which the caller holds."""
    from pql_hydra.training.loop import Loop
    from pql_hydra.training.wandb_sink import new_run_id

    config, started = trainer.config, time.perf_counter()
    _keep_model(folder, trainer)
    _keep_motion(folder, trainer)
    _keep_demos(folder, trainer)
    if not (about := read_json(folder.about, id=str, starts=list)):
        set_aside(folder.about)
        about = {"id": new_run_id(), "starts": []}
    package = Path(__file__).resolve().parents[2]
    about["starts"].append(
        {
            "env_steps": trainer.engine.counters.env_steps,
            **({"processes": trainer.place.size} if trainer.team else {}),
            "versions": versions(),
            "git_commit": git_commit(Path.cwd()),
            "pql_hydra_commit": git_commit(package) if (package / ".git").exists() else None,
        }
    )
    write_json(folder.about, about)
    write_text(folder.config, dump_yaml(config.model_dump()))
    write_json(folder.topology, trainer.engine.describe())
    folder.summary.unlink(missing_ok=True)  # it described an earlier ending
    with folder.logging():
        config.topology.warn_of_skipped_roles()
        loop = Loop(trainer, folder, about["id"], callbacks)
        return loop.run(startup_seconds + time.perf_counter() - started)
