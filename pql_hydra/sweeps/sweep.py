"""Multirun: Hydra's sweeper chooses the jobs, and its launcher places them."""

from __future__ import annotations

import logging
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf

from pql_hydra.cli.command import BAD_INPUT, FAILED
from pql_hydra.cli.hydra_access import Hydra, as_current, escaped, hydra_errors
from pql_hydra.cli.overrides import key_of, literal
from pql_hydra.config.composer import Composer, job_values
from pql_hydra.config.resolve import check_anywhere
from pql_hydra.errors import InputError
from pql_hydra.runs.folder import OUTPUTS, newest_run, read_json
from pql_hydra.sweeps import search
from pql_hydra.sweeps.ablation import Ablation
from pql_hydra.sweeps.dispatch import Dispatcher
from pql_hydra.sweeps.job import JOB_FILE, JobRunner
from pql_hydra.sweeps.ledger import SWEEP_FILE, Ledger
from pql_hydra.sweeps.slurm import cancel_command
from pql_hydra.training.signals import handling, raise_interrupted


def with_last_run(arguments: list[str]) -> list[str]:
    """Replaces `resume=last` with the newest run's folder, or that of the sweep that it is in."""
    if "resume=last" not in arguments or Path("last").exists():
        return arguments
    folder = newest_run(OUTPUTS)
    if (folder / JOB_FILE).exists():
        folder = next((x for x in folder.parents if (x / SWEEP_FILE).is_file()), folder)
    print(f"The last run is {folder}", flush=True)
    return [f"resume={folder}" if x == "resume=last" else x for x in arguments]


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
        ablation = Ablation(composer, planned)
        planned = ablation.distinct(planned)
        jobs = [composer.compose(job) for job in planned]
        folder, subdir = _folders(master, jobs)
    _refuse_if_no_job_is_valid(jobs)
    moved = ["hydra.sweep.dir", *map(key_of, subdir)]
    overrides = [override for override in overrides if key_of(override) not in moved] + subdir
    is_grid = master.hydra.sweeper._target_.endswith("BasicSweeper")
    ledger = Ledger(folder, composer)
    with ledger.editing() as content:
        earlier = dict(content)
        content.update(overrides=overrides, config_dir=composer.config_dir)
    status = FAILED
    try:
        if is_grid:
            ledger.reserve(planned)  # so that a report can miss one that never starts
            status = _run(composer, overrides, Dispatcher(ledger, ablation, needs_returns=False))
        else:
            dispatcher = Dispatcher(ledger, ablation, True, search.seeds_to_average(overrides))
            status = _search(composer, overrides, master, dispatcher)
    except InputError:
        status = BAD_INPUT
        raise
    except KeyboardInterrupt:
        _advise_after_interruption(ledger)
        raise
    finally:
        if status == BAD_INPUT and earlier:  # so that `resume` still finishes the earlier sweep
            with ledger.editing() as content:
                content.update(earlier)
    return status


def _search(
    composer: Composer, overrides: list[str], master: DictConfig, dispatcher: Dispatcher
) -> int:
    if dispatcher.seeds:
        overrides = [override for override in overrides if key_of(override) != "seed"]
    status = _run(composer, overrides + search.direction(master, overrides), dispatcher)
    job = composer.loader.jobs(overrides, master)[0]
    if path := search.complete_result(dispatcher.ledger.folder, job, dispatcher.ablation):
        print("To train with the best values:")
        options = ["--config-dir", composer.config_dir] if composer.config_dir else []
        print(f"  python -m pql_hydra.train {shlex.join([*options, '--config', str(path)])}")
    return status


def _run(composer: Composer, overrides: list[str], dispatcher: Dispatcher) -> int:
    for logger in map(logging.getLogger, ("hydra", "hydra_plugins")):
        logger.setLevel(logging.INFO)
        logger.handlers = [logging.StreamHandler(sys.stdout)]
    folder = dispatcher.ledger.folder
    runner = JobRunner(group=folder.name, config_dir=composer.config_dir)
    fixed = ["hydra.mode=MULTIRUN"] if "hydra.mode=MULTIRUN" not in overrides else []
    fixed.append(f"hydra.sweep.dir={literal(escaped(str(folder)))}")
    hydra = Hydra("train", composer.loader)
    print(f"Sweep folder: {folder}", flush=True)
    try:
        with handling(raise_interrupted), hydra_errors(), dispatcher.installed():
            hydra.multirun("config", runner, overrides + fixed, with_log_configuration=False)
    except Exception as error:
        # A search raises when too many of its trials have failed, or none has a result.
        if not dispatcher.failures or dispatcher.is_launching:
            raise
        if all(error is not failure for _, failure in dispatcher.failures):
            print(f"error: the sweeper stopped: {error}", file=sys.stderr)
    return _report(dispatcher)


def _advise_after_interruption(ledger: Ledger) -> None:
    resume = f"python -m pql_hydra.train {shlex.quote(f'resume={ledger.folder}')}"
    if cancel := cancel_command(ledger):
        print(f"The jobs that Slurm has been given go on. To stop them: {cancel}")
        print(f"Once they have left its queue, to finish what is left: {resume}")
    else:
        print(f"To finish the sweep: {resume}")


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


def _report(dispatcher: Dispatcher) -> int:
    total, failures = dispatcher.launched, dispatcher.failures
    print(f"{total - len(failures)} of {total} jobs finished. To compare them:")
    print(f"  python -m pql_hydra.report {shlex.quote(str(dispatcher.ledger.folder))}", flush=True)
    for entry, error in failures:
        keys = " ".join(entry.overrides)
        print(f"error: job {entry.number} ({keys}) failed: {error}", file=sys.stderr)
    if not failures:
        return 0
    refused = sum(isinstance(error, InputError) for _, error in failures)
    return BAD_INPUT if refused == total else FAILED
