"""Stands between Hydra's sweeper and its launcher, so that under any of them a job keeps its
number, and fails alone."""

from __future__ import annotations

import contextlib
import io
import math
import statistics
from typing import Any, Iterator, Sequence
from unittest import mock

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.sweeper import Sweeper

from pql_hydra.errors import TrainingError
from pql_hydra.sweeps import ray_jobs, slurm
from pql_hydra.sweeps.ablation import Ablation
from pql_hydra.sweeps.ledger import Entry, Ledger
from pql_hydra.sweeps.slots import SlotsLauncher

NO_RETURN = (
    "it has no return to give the search. Either an episode of its last evaluation exploded, or "
    "it has no evaluation and ended before any training episode did."
)


class Dispatcher:
    """With `needs_returns`, as in a search, the sweeper is told of each failure. A grid's sweeper
    is not, as it would stop there. A search's trial is a job for each of `seeds`, if it has any."""

    def __init__(
        self, ledger: Ledger, ablation: Ablation, needs_returns: bool, seeds: Sequence[str] = ()
    ) -> None:
        self.ledger, self.ablation = ledger, ablation
        self.needs_returns, self.seeds = needs_returns, seeds
        self.launcher: Any = None
        self.launched, self.is_launching = 0, False
        self.failures: list[tuple[Entry, Exception]] = []

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Inside, a sweeper that asks Hydra for its launcher gets this object."""
        plugins: Any = Plugins.instance()
        # Hydra looks launchers up under hydra_plugins. A real package there would be imported by
        # every Hydra program in the environment.
        plugins.class_name_to_class["hydra_plugins.pql_hydra.SlotsLauncher"] = SlotsLauncher
        instantiate = plugins.instantiate_launcher

        def wrap(*args: Any, **kwargs: Any) -> Dispatcher:
            self.launcher = instantiate(*args, **kwargs)
            return self

        plugins.instantiate_launcher = wrap
        try:
            # It would compose each job with the keys that are for other algorithms.
            with mock.patch.object(Sweeper, "validate_batch_is_legal"):
                yield
        finally:
            del plugins.instantiate_launcher

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        if not self.needs_returns:
            return self._run(self.ablation.distinct(job_overrides))
        trials = [self.ablation.fitted(trial) for trial in job_overrides]
        if not self.seeds:
            return self._run(trials)
        results = self._run([[*trial, seed] for trial in trials for seed in self.seeds])
        count = len(self.seeds)
        return [_mean(results[start : start + count]) for start in range(0, len(results), count)]

    def _run(self, jobs: Sequence[Sequence[str]]) -> list[JobReturn]:
        self.is_launching = True
        entries = self.ledger.number(jobs)
        slurm.refuse_if_queued(self.ledger, entries)
        results = [self._judge(*pair) for pair in zip(entries, self._place(entries))]
        self.launched += len(entries)
        self.is_launching = False
        return results

    def _place(self, entries: list[Entry]) -> Sequence[JobReturn | Exception]:
        """An exception stands for a job that left no result."""
        launcher, kind = self.launcher, type(self.launcher)
        if isinstance(launcher, SlotsLauncher):
            return launcher.run(entries)
        if kind.__module__.startswith("hydra_plugins.hydra_submitit_launcher."):
            return slurm.run(launcher, entries, self.ledger)
        if kind.__module__ == "hydra_plugins.hydra_ray_launcher.ray_launcher":
            return ray_jobs.run(launcher, entries)
        # Any other launcher numbers its jobs consecutively, so it gets one stretch at a time.
        stretches: list[list[Entry]] = []
        for entry in sorted(entries, key=lambda entry: entry.number):
            if not stretches or stretches[-1][-1].number + 1 != entry.number:
                stretches.append([])
            stretches[-1].append(entry)
        results: dict[int, JobReturn] = {}
        for stretch in stretches:
            returned = launcher.launch([x.overrides for x in stretch], stretch[0].number)
            results.update(zip(map(id, stretch), returned))
        return [results[id(entry)] for entry in entries]

    def _judge(self, entry: Entry, result: JobReturn | Exception) -> JobReturn:
        """Notes a failure, and returns what the sweeper is told."""
        try:
            if isinstance(result, Exception):
                raise result
            with contextlib.redirect_stderr(io.StringIO()):  # Hydra prints before it raises
                value = result.return_value
            if self.needs_returns and not math.isfinite(value):
                raise TrainingError(NO_RETURN)
        except Exception as error:
            self.failures.append((entry, error))
            result = JobReturn(overrides=entry.overrides)
            result.status = JobStatus.FAILED if self.needs_returns else JobStatus.COMPLETED
            result.return_value = error if self.needs_returns else math.nan
        return result


def _mean(results: Sequence[JobReturn]) -> JobReturn:
    """One failed seed fails the trial, or fragile settings would be judged by their survivors."""
    for result in results:
        if result.status == JobStatus.FAILED:
            return result
    mean = JobReturn(overrides=results[0].overrides, status=JobStatus.COMPLETED)
    mean.return_value = statistics.fmean(result.return_value for result in results)
    return mean
