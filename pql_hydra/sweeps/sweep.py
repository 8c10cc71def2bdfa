"""Multirun: Hydra's sweeper chooses the jobs, and its launcher places them."""

from __future__ import annotations

import logging
import re
import shlex
import sys
import uuid
from itertools import takewhile
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf

from pql_hydra.config.composer import Composer, job_values
from pql_hydra.config.loader import as_current
from pql_hydra.config.overrides import key_of, literal
from pql_hydra.config.resolve import check_anywhere
from pql_hydra.config.yaml_file import escaped
from pql_hydra.core.command import BAD_INPUT, FAILED
from pql_hydra.core.errors import InputError
from pql_hydra.core.hydra_access import Hydra, hydra_errors
from pql_hydra.runs.folder import read_json, write_json
from pql_hydra.sweeps.job import JOB_FILE, JobRunner
from pql_hydra.sweeps.slots import SlotsLauncher
from pql_hydra.training.signals import handling, raise_interrupted

SWEEP_FILE = "sweep.json"


def saved_sweep_arguments(arguments: list[str]) -> list[str]:
    """Replaces `resume=SWEEP_FOLDER` with the arguments that started that sweep."""
    for argument in arguments:
        if not argument.startswith("resume="):
            continue
        folder = Path(argument.partition("=")[2].strip("'\"")).expanduser()
        if (folder / SWEEP_FILE).is_file():
            if not (saved := read_json(folder / SWEEP_FILE, overrides=list)):
                raise InputError(f"Repeat the sweep's command, with hydra.sweep.dir={folder}.")
            others = [x for x in arguments if x not in (argument, "-m", "--multirun")]
            for other in others:
                if not key_of(other).startswith("hydra"):
                    raise InputError(
                        f"{other} cannot apply to a resumed sweep, where only hydra keys such as "
                        "the launcher can change. Resume a job's own folder to raise its budget."
                    )
            replaced = {key_of(other) for other in others}
            kept = [override for override in saved["overrides"] if key_of(override) not in replaced]
            config_dir = ["--config-dir", saved["config_dir"]] if saved.get("config_dir") else []
            return ["-m", *config_dir, *kept, *others, f"hydra.sweep.dir={folder}"]
    return arguments


def sweep(composer: Composer, overrides: list[str]) -> int:
    """Runs every job that is not finished yet, and returns the exit status."""
    overrides = [override for override in overrides if override != "resume=null"]
    for key, advice in (("resume", "a sweep's folder"), ("hydra.run.dir", "hydra.sweep.dir")):
        if key in map(key_of, overrides):
            raise InputError(f"With -m, {key} cannot name one run's folder. Use {advice}.")
    with hydra_errors():
        master = composer.compose(overrides, RunMode.MULTIRUN)
        planned = composer.loader.jobs(overrides, master)
        jobs = [composer.compose(job) for job in planned]
        folder, subdir = _folders(master, jobs)
    _refuse_if_no_job_is_valid(jobs)
    moved = ["hydra.sweep.dir", *map(key_of, subdir)]
    overrides = [override for override in overrides if key_of(override) not in moved] + subdir
    saved: dict[str, Any] = {"overrides": overrides, "config_dir": composer.config_dir}
    if master.hydra.sweeper._target_.endswith("BasicSweeper"):  # so a report can miss one
        shared = set(planned[0]).intersection(*planned)
        saved["jobs"] = [" ".join(x for x in job if x not in shared) for job in planned]
    earlier = read_json(folder / SWEEP_FILE)
    write_json(folder / SWEEP_FILE, saved)

    for logger in map(logging.getLogger, ("hydra", "hydra_plugins")):
        logger.setLevel(logging.INFO)
        logger.handlers = [logging.StreamHandler(sys.stdout)]
    # Hydra looks launchers up under hydra_plugins. A real package there would be imported by
    # every Hydra program in the environment.
    Plugins.instance().class_name_to_class["hydra_plugins.pql_hydra.SlotsLauncher"] = SlotsLauncher
    runner = JobRunner(launch=uuid.uuid4().hex, group=folder.name, config_dir=composer.config_dir)
    hydra = Hydra("train", composer.loader)
    print(f"Sweep folder: {folder}", flush=True)
    failure: Exception | None = None
    try:
        with handling(raise_interrupted), hydra_errors():
            fixed = ["hydra.mode=MULTIRUN"] if "hydra.mode=MULTIRUN" not in overrides else []
            fixed.append(f"hydra.sweep.dir={literal(escaped(str(folder)))}")
            hydra.multirun("config", runner, overrides + fixed, with_log_configuration=False)
    except KeyboardInterrupt:
        print(f"To finish the sweep: python -m pql_hydra.train {shlex.quote(f'resume={folder}')}")
        raise
    except Exception as error:  # a sweeper raises its first failed job's error, after the rest
        failure = error
    status = BAD_INPUT
    try:
        status = _report(folder, runner.launch, failure)
    finally:
        if status == BAD_INPUT and earlier:  # so that `resume` still finishes the earlier sweep
            write_json(folder / SWEEP_FILE, earlier)
    return status


def _folders(master: DictConfig, jobs: list[DictConfig]) -> tuple[Path, list[str]]:
    """The sweep's folder, and an override that moves the part of `hydra.sweep.dir` that differs
    between jobs to `hydra.sweep.subdir`."""
    written: Any = OmegaConf.to_container(master.hydra.sweep)
    names, paths = re.split(r"/(?![^{]*})", str(written["dir"])), []
    for cfg in jobs:
        OmegaConf.copy_cache(master, cfg)  # one ${now:...} for all
        with as_current(cfg):
            paths.append([str(name) for name in ListConfig(names, parent=cfg)])
        OmegaConf.copy_cache(cfg, master)
    shared = [x[0] for x in takewhile(lambda x: len(set(x)) == 1, zip(*paths))]
    rest = "/".join([*names[len(shared) :], str(written["subdir"])])
    subdir = [f"hydra.sweep.subdir={literal(rest)}"] if len(shared) < len(names) else []
    return Path("/".join(shared)).expanduser().resolve(), subdir


def _refuse_if_no_job_is_valid(jobs: list[DictConfig]) -> None:
    """Spares a wait in a cluster's queue. One bad value among good ones fails by itself."""
    errors = []
    for cfg in jobs:
        try:
            with hydra_errors():
                values = job_values(cfg)
        except InputError:
            return  # it may need what only a running job has, such as ${hydra:job.num}
        try:
            return check_anywhere(values)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _report(folder: Path, launch: str, failure: Exception | None) -> int:
    jobs = {path.parent: read_json(path) for path in sorted(folder.rglob(JOB_FILE))}
    jobs = {path: job for path, job in jobs.items() if job.get("launch") == launch}
    failed = {path: job for path, job in jobs.items() if job.get("exit_status") != 0}
    if failure is not None and not failed:
        raise failure
    print(f"{len(jobs) - len(failed)} of {len(jobs)} jobs finished. To compare them:")
    print(f"  python -m pql_hydra.report {shlex.quote(str(folder))}", flush=True)
    for path, job in failed.items():
        reason = job.get("error") or failure or "it did not report back"
        keys = " ".join(job["overrides"])
        print(f"error: job {path.name} ({keys}) failed: {reason}", file=sys.stderr)
    refused = all(job.get("exit_status") == BAD_INPUT for job in jobs.values())
    return 0 if not failed else BAD_INPUT if refused else FAILED
