"""The default launcher: jobs run side by side on this machine, one in each slot."""

from __future__ import annotations

import os
import re
import time
from typing import Any, Sequence

from hydra.core.utils import JobReturn, JobStatus, filter_overrides, run_job
from hydra.plugins.launcher import Launcher
from omegaconf import open_dict

from pql_hydra.errors import InputError, TrainingError
from pql_hydra.runtime.hardware import core_count
from pql_hydra.sweeps.job import Job
from pql_hydra.sweeps.ledger import Entry


def slot_environments(slots: Any) -> list[dict[str, str]]:
    """What confines a job to each slot: its GPU or none, and an equal share of the cores."""
    if slots is None:
        return [{}]
    names = [str(slot).lower() for slot in ([slots] if isinstance(slots, (str, int)) else slots)]
    if not names or not all(re.fullmatch(r"cpu|cuda:\d+", name) for name in names):
        raise InputError(
            f"hydra.launcher.slots={slots}: must be a list such as [cuda:0,cuda:1] or [cpu,cpu]."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    share = max(1, core_count() // len(names))
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    environments = []
    for index, name in enumerate(names):
        gpu = name.partition(":")[2]
        if gpu and visible is not None:  # numbers count within what this process may see
            allowed = [entry for entry in visible.split(",") if entry]
            if int(gpu) >= len(allowed):
                raise InputError(
                    f"hydra.launcher.slots: {name} is outside CUDA_VISIBLE_DEVICES={visible}."
                )
            gpu = allowed[int(gpu)]
        own = cores[index * share : (index + 1) * share] if len(cores) >= len(names) else []
        environments.append(
            {
                "CUDA_VISIBLE_DEVICES": gpu,
                "PQL_HYDRA_CORES": str(share),
                "PQL_HYDRA_AFFINITY": ",".join(map(str, own)),
            }
        )
    return environments


class SlotsLauncher(Launcher):
    def __init__(self, slots: Any = None) -> None:
        self.slots = slots

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context, self.runner, self.config = hydra_context, task_function, config
        self.environments = slot_environments(self.slots)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        numbered = enumerate(job_overrides, initial_job_idx)
        return self.run([Entry(number, list(overrides)) for number, overrides in numbered])

    def run(self, entries: Sequence[Entry]) -> list[JobReturn]:
        results = [self._prepare(entry.overrides, entry.number) for entry in entries]
        waiting = [result for result in results if result.status == JobStatus.COMPLETED]
        running: dict[int, tuple[JobReturn, Job]] = {}
        try:
            while waiting or running:
                for slot, environment in enumerate(self.environments):
                    if slot in running and running[slot][1].done():
                        self._collect(*running.pop(slot))
                    if slot not in running and waiting:
                        result = waiting.pop(0)
                        job = result.return_value
                        keys = " ".join(filter_overrides(result.overrides or []))
                        print(f"Job {job.folder.path.name}: {keys}", flush=True)
                        try:
                            job.start(**environment)
                            running[slot] = result, job
                        except InputError as error:
                            result.return_value, result.status = error, JobStatus.FAILED
                time.sleep(0.05)
        finally:
            for _, job in running.values():
                job.stop()
            for result, job in running.values():
                self._collect(result, job)
        return results

    def _prepare(self, overrides: Sequence[str], number: int) -> JobReturn:
        """Hydra's job machinery is not thread-safe, so it only builds each Job, in turn."""
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        folder_keys = "hydra.sweep.dir", "hydra.sweep.subdir"
        return run_job(self.runner.prepare, config, *folder_keys, self.context, False)

    @staticmethod
    def _collect(result: JobReturn, job: Job) -> None:
        try:
            result.return_value = job.result()
        except (InputError, TrainingError) as error:
            result.return_value, result.status = error, JobStatus.FAILED
