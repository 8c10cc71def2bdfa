"""Jobs on Slurm, or on submitit's local executor, with the keys of hydra-submitit-launcher.

That launcher's own `launch` raises for the first job that leaves no result, waits for ever on one
that pre-emption has cancelled, and does not say which jobs it submitted.
"""

from __future__ import annotations

import os
import subprocess
import time
from typing import Any, Iterable, Sequence

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn

from pql_hydra.errors import InputError, TrainingError
from pql_hydra.runs.folder import read_json
from pql_hydra.sweeps.ledger import Entry, Ledger

QUEUE_SECONDS = 60.0  # between looks at the queue. A result gets as long to cross a network disk
POLL_SECONDS = 1.0  # between looks for results


def run(launcher: Any, entries: Sequence[Entry], ledger: Ledger) -> list[JobReturn | Exception]:
    cluster = "slurm" if type(launcher).__name__ == "SlurmLauncher" else "local"
    jobs = _submit(launcher, cluster, entries, ledger)
    if cluster == "slurm":
        with ledger.editing() as content:
            submitted = {job.job_id: entry.number for job, entry in zip(jobs, entries)}
            content["slurm"] = {**content.get("slurm", {}), **submitted}
    for job, entry in zip(jobs, entries):
        print(f"Job {entry.number} ({cluster} {job.job_id}): {' '.join(entry.overrides)}")
    if cluster == "slurm":
        _wait_for_slurm(jobs)
        _forget(ledger, submitted)
    else:
        _wait_here(jobs)
    return [_result(job) for job in jobs]


def queued() -> set[str] | None:
    """The ids of this user's jobs that have not ended, or None if Slurm does not answer."""
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"]
    # These are filters, such as SQUEUE_STATES, which would hide jobs.
    environment = {key: x for key, x in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        return set(subprocess.check_output(command, env=environment, text=True, timeout=60).split())
    except (OSError, subprocess.SubprocessError):
        return None


def refuse_if_queued(ledger: Ledger, entries: Sequence[Entry]) -> None:
    """Slurm's jobs outlive the command that submitted them."""
    numbers, submitted = {x.number for x in entries}, read_json(ledger.file).get("slurm", {})
    earlier = {job_id for job_id, number in submitted.items() if number in numbers}
    if not earlier or (queue := queued()) is None:
        return
    if waiting := earlier & queue:
        raise InputError(
            f"Slurm still has {len(waiting)} of these jobs, and they would run twice. Wait for "
            f"them to end, or stop their array first: {_scancel(waiting)}"
        )
    _forget(ledger, earlier)


def cancel_command(ledger: Ledger) -> str | None:
    """For whatever of the sweep Slurm may still have."""
    submitted = set(read_json(ledger.file).get("slurm", ()))
    if submitted and (queue := queued()) is not None:
        submitted &= queue
    return _scancel(submitted) if submitted else None


def _scancel(job_ids: Iterable[str]) -> str:
    return " ".join(["scancel", *sorted({job_id.partition("_")[0] for job_id in job_ids})])


def _forget(ledger: Ledger, job_ids: Iterable[str]) -> None:
    with ledger.editing() as content:
        for job_id in job_ids:
            content.get("slurm", {}).pop(job_id, None)


def _submit(launcher: Any, cluster: str, entries: Sequence[Entry], ledger: Ledger) -> list[Any]:
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    # submitit wants the cluster's name before each key that only that cluster has.
    common = BaseQueueConf.__dataclass_fields__
    keys = {x if x in common else f"{cluster}_{x}": y for x, y in launcher.params.items()}
    limit = {key: keys.pop(key) for key in [*keys] if key.endswith("max_num_timeout")}
    if (mode := launcher.config.hydra.sweep.get("mode")) is not None:
        ledger.folder.chmod(int(str(mode), 8))
    state = Singleton.get_state()
    try:
        executor = submitit.AutoExecutor(keys.pop("submitit_folder"), cluster, **limit)
        executor.update_parameters(**keys)
        with executor.batch():  # one job array
            return [
                executor.submit(launcher, x.overrides, "hydra.sweep.dir", x.number, "", state)
                for x in entries
            ]
    except RuntimeError as error:  # Slurm is not installed, or sbatch has refused a key
        raise InputError(f"The jobs could not be submitted: {error}") from None


def _wait_here(jobs: Sequence[Any]) -> None:
    try:
        for job in jobs:
            job.wait()
    finally:
        for job in jobs:
            job.cancel()  # which does nothing to one that has ended


def _wait_for_slurm(jobs: Sequence[Any]) -> None:
    """Until each job has a result, or is found gone twice in a row. Slurm's accounts say PREEMPTED
    whether or not a job will run again, so it is the queue that tells."""
    waiting = {job.job_id: job for job in jobs}
    seen: set[str] = set()
    gone: set[str] = set()
    next_look = time.monotonic()
    while True:
        waiting = {key: job for key, job in waiting.items() if not job.paths.result_pickle.exists()}
        if waiting and time.monotonic() >= next_look:
            queue, next_look = queued(), time.monotonic() + QUEUE_SECONDS
            seen |= queue or set()
            before, gone = gone, {x for x, job in waiting.items() if _is_gone(job, queue, seen)}
            waiting = {key: job for key, job in waiting.items() if key not in before & gone}
        if not waiting:
            return
        time.sleep(POLL_SECONDS)


def _is_gone(job: Any, queue: set[str] | None, seen: set[str]) -> bool:
    if queue is not None and job.job_id in seen:
        return job.job_id not in queue
    # squeue gave no answer, or has never listed the job, which may be on another cluster.
    return job.done(force_check=True) or job.state == "PREEMPTED"


def _result(job: Any) -> JobReturn | Exception:
    import submitit

    log = f"Its log is in {job.paths.folder}."
    if not job.paths.result_pickle.exists():
        state = job.get_info().get("State")  # which a cluster without accounting does not keep
        ending = f"it ended as {state}," if state else "it ended"
        return TrainingError(f"{ending} with no result. {log}")
    try:
        return job.results()[0]
    except submitit.core.utils.UncompletedJobError as error:  # FailedJobError is one
        return TrainingError(str(error))
