"""Jobs on Ray, with the keys of hydra-ray-launcher.

That launcher's own `launch` raises for the first job that is lost, which ends all the others.
"""

from __future__ import annotations

from typing import Any, Sequence

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from omegaconf import DictConfig, open_dict

from pql_hydra.cli.hydra_access import plain
from pql_hydra.errors import InputError, TrainingError
from pql_hydra.sweeps.ledger import Entry

OBJECT_STORE_BYTES = 100 * 2**20  # only configs pass through it, and Ray would take 30% of memory


def run(launcher: Any, entries: Sequence[Entry]) -> list[JobReturn | Exception]:
    import ray

    keys, context = plain(launcher.ray_cfg), launcher.hydra_context
    if not ray.is_initialized():
        try:
            ray.init(**{"object_store_memory": OBJECT_STORE_BYTES, **(keys["init"] or {})})
        except ConnectionError as error:
            raise InputError(f"The Ray cluster cannot be reached: {error}") from None
    remote = ray.remote(_run_there).options(**(keys["remote"] or {}))
    pending = []
    for entry in entries:
        print(f"Job {entry.number}: {' '.join(entry.overrides)}", flush=True)
        config = context.config_loader.load_sweep_config(launcher.config, entry.overrides)
        with open_dict(config):
            config.hydra.job.num, config.hydra.job.id = entry.number, f"job_id_for_{entry.number}"
        state = Singleton.get_state()
        pending.append(remote.remote(launcher.task_function, config, context, state))
    results: list[JobReturn | Exception] = []
    for reference in pending:
        try:
            results.append(ray.get(reference))
        except ray.exceptions.RayError as error:
            results.append(TrainingError(f"Ray returned no result: {error}"))
    return results


def _run_there(runner: Any, config: DictConfig, context: Any, hydra_state: Any) -> JobReturn:
    Singleton.set_state(hydra_state)
    setup_globals()
    return run_job(runner, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
