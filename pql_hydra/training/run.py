"""Starts or resumes a run. The command line, sweeps and the Python API all come through here.

Importing this imports no torch: `resolve` may have to import a simulator first.
"""

from __future__ import annotations

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pql_hydra.config.composer import Request
from pql_hydra.config.resolve import resolve
from pql_hydra.config.resume import BUDGETS, resumed_values
from pql_hydra.config.yaml_file import dump_yaml, read_saved_config
from pql_hydra.core.errors import InputError
from pql_hydra.core.migration import upgraded_config
from pql_hydra.core.storage import write_text
from pql_hydra.runs.folder import RunFolder, git_commit, read_json, read_rows, versions, write_json
from pql_hydra.runtime.allocator import collector_paused
from pql_hydra.training.signals import handling, raise_interrupted

if TYPE_CHECKING:
    from pql_hydra.training.trainer import Trainer


def run(request: Request) -> dict[str, Any]:
    """Train as `request` asks, and return the summary."""
    started = time.perf_counter()
    with handling(raise_interrupted):
        if request.values.get("resume") is not None:
            return _resume(request, started)
        folder = RunFolder(request.folder)
        folder.require_unused()
        with collector_paused():
            config = resolve(request.values)
            from pql_hydra.training.trainer import Trainer

            trainer = Trainer(config)
        with closing(trainer), folder.held():
            folder.require_unused()  # another process may have been quicker
            return train_in(folder, trainer, time.perf_counter() - started)


def values_to_run(request: Request) -> dict[str, Any]:
    if request.values.get("resume") is None:
        return request.values
    saved = read_saved_config(saved_run(str(request.values["resume"])).config)
    return resumed_values(upgraded_config(saved), request)


def saved_run(path: str | Path) -> RunFolder:
    """The run folder that `path` is, or whose latest checkpoint it is."""
    path = Path(path).expanduser().resolve()
    folder = RunFolder(path.parent.parent if path.name == "latest.pt" else path)
    if not folder.config.is_file():
        raise InputError(f"resume={path}: must be a run's folder, and this has no config.yaml.")
    return folder


def _resume(request: Request, started: float) -> dict[str, Any]:
    folder = saved_run(str(request.values["resume"]))
    if "hydra.run.dir" in request.given and request.folder != folder.path:
        raise InputError("hydra.run.dir cannot apply to a resumed run, which continues in place.")
    with folder.held():
        config = resolve(values_to_run(request))
        from pql_hydra.core.checkpoint import read_checkpoint
        from pql_hydra.training.trainer import Trainer

        summary = read_json(folder.summary)
        checkpoint = None  # a run killed before its first save starts again
        learned = any(row.get("value_updates") for row, _ in read_rows(folder.metrics))
        if not folder.latest.exists() and (learned or summary.get("status") == "finished"):
            raise InputError(
                f"{folder.latest} is missing, and starting again would erase this run's results. "
                "To go on from the best checkpoint, copy best.pt to latest.pt."
            )
        if folder.latest.exists():
            checkpoint = read_checkpoint(folder.latest)
            if "engine" not in checkpoint:
                raise InputError(f"{folder.latest} holds weights only, so it cannot be resumed.")
            spent = checkpoint["engine"]["counters"]["env_steps"], checkpoint["progress"]["seconds"]
            if config.budget_used(*spent) >= 1:
                if summary.get("status") == "finished":
                    print(
                        f"{folder.path} has spent its budget, at {spent[0]:,} steps and "
                        f"{spent[1]:.0f} s. Raise {' or '.join(BUDGETS)} to go on."
                    )
                    return summary
                if any(key in request.given for key in BUDGETS):
                    print("The budget is already spent, so this only evaluates and finishes.")
        trainer = Trainer(config, checkpoint, str(folder.latest))
        del checkpoint  # which maps a file that is about to be replaced
        if folder.best.exists():  # it may be newer than the latest checkpoint
            trainer.progress.best_return = read_checkpoint(folder.best)["progress"]["best_return"]
        with closing(trainer):
            return train_in(folder, trainer, time.perf_counter() - started)


def train_in(folder: RunFolder, trainer: Trainer, startup_seconds: float) -> dict[str, Any]:
    """Spend the trainer's budget in `folder`, which the caller holds."""
    from pql_hydra.training.loop import Loop
    from pql_hydra.training.wandb_sink import new_run_id

    config, started = trainer.config, time.perf_counter()
    about = read_json(folder.about) or {"id": new_run_id(), "starts": []}
    package = Path(__file__).resolve().parents[2]
    about["starts"].append(
        {
            "env_steps": trainer.engine.counters.env_steps,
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
        loop = Loop(trainer, folder, about["id"])
        return loop.run(startup_seconds + time.perf_counter() - started)
