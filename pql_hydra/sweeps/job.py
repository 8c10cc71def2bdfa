"""One job of a sweep, run in a fresh process under any launcher."""

from __future__ import annotations

import hashlib
import json
import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from pql_hydra.cli.command import BAD_INPUT
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import CFG_DIR, job_values
from pql_hydra.errors import InputError, TrainingError
from pql_hydra.imports import child_environment
from pql_hydra.runs.evaluations import exploded_share, is_evaluation
from pql_hydra.runs.folder import RunFolder, read_json, write_json
from pql_hydra.runs.metrics import read_rows
from pql_hydra.settings import flatten
from pql_hydra.training.signals import handling

JOB_FILE = "job.json"
REQUEUE_WAIT = 300.0  # seconds; longer than a scheduler takes to follow SIGTERM with SIGKILL


class Job:
    """Starts, resumes or skips, according to what its folder already holds."""

    def __init__(
        self, folder: Path, record: dict[str, Any], environment: Mapping[str, str]
    ) -> None:
        self.folder, self.record, self.environment = RunFolder(folder), record, dict(environment)
        self.file = folder / JOB_FILE
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, **environment: str) -> None:
        values = self.record["values"]
        if self.folder.is_used:
            if not (earlier := read_json(self.file, values=dict, overrides=list)):
                raise InputError(
                    f"{self.folder.path} holds a run, but no intact {JOB_FILE} to show that it is "
                    f"this job's. Continue it alone with resume={self.folder.path}, or choose "
                    "another hydra.sweep.dir."
                )
            old, new = dict(flatten(earlier["values"])), dict(flatten(values))
            changed = [key for key in new if old.get(key) != new[key] and key != "logger.group"]
            if earlier.get("defaults") != self.record["defaults"] or "preset" in changed:
                changed = sorted(map(key_of, {*earlier["overrides"]} ^ {*self.record["overrides"]}))
            if changed:
                raise InputError(
                    f"{self.folder.path} holds a run with another {changed[0]}. "
                    "Choose another hydra.sweep.dir."
                )
            # The run keeps the values that it started with, whatever the defaults are now.
            self.record = {**self.record, **{x: earlier.get(x) for x in ("values", "defaults")}}
        if read_json(self.folder.summary).get("status") == "finished":
            write_json(self.file, {**self.record, "exit_status": 0})
            return
        write_json(self.file, self.record)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.sweeps.job_worker", str(self.file)],
            stdin=subprocess.PIPE,  # the worker saves and stops if this closes
            env=child_environment(**self.environment, **environment),
        )

    def done(self) -> bool:
        return self.process is None or self.process.poll() is not None

    def stop(self) -> None:
        if self.process is not None:
            self.process.terminate()

    def result(self) -> float:
        """Waits, then returns the run's `final_score`, or raises."""
        status = 0 if self.process is None else self.process.wait()
        if self.process is not None and self.process.stdin is not None:
            self.process.stdin.close()
        summary = read_json(self.folder.summary)
        record = {**read_json(self.file), "exit_status": status}
        if status != 0:
            reason = summary.get("error", f"its process ended with status {status}")
            record.setdefault("error", reason)
        write_json(self.file, record)
        if status != 0:
            kind = InputError if status == BAD_INPUT else TrainingError
            raise kind(f"{self.folder.path}: {record['error']}")
        return final_score(self.folder)


def final_score(folder: RunFolder) -> float:
    """The last evaluation's `eval.metric`, or the last training return of a run that never
    evaluates. NaN if there is none, or if an episode of that evaluation exploded."""
    summary, rows = read_json(folder.summary), read_rows(folder.metrics)
    evaluations = list(filter(is_evaluation, rows))
    if summary.get("exploded_share") or (evaluations and exploded_share(evaluations[-1])):
        return math.nan
    if (score := summary.get("eval_score", summary.get("eval_return"))) is not None:
        return float(score)
    returns = [] if evaluations else [row.get("train/return") for row in rows]
    return next((x for x in reversed(returns) if x is not None), math.nan)


@dataclass
class JobRunner:
    """The function that Hydra calls for each job, wherever the launcher has put it."""

    group: str
    config_dir: str | None

    def prepare(self, cfg: DictConfig) -> Job:
        hydra, values = HydraConfig.get(), job_values(cfg)
        values["logger"]["group"] = values["logger"]["group"] or self.group
        overrides = OmegaConf.to_container(hydra.overrides.task)  # as typed
        shipped = b"".join(path.read_bytes() for path in sorted(CFG_DIR.rglob("*.yaml")))
        record = {
            "overrides": overrides,
            "defaults": hashlib.sha256(shipped).hexdigest(),  # which a new version may change
            "config_dir": self.config_dir,
            "preset_is_auto": hydra.runtime.choices["preset"] == "auto",
            "number": hydra.job.num,
            "values": json.loads(json.dumps(values)),
        }
        environment = {key: str(value) for key, value in hydra.job.env_set.items()}
        if float(environment.get("PQL_HYDRA_GPUS", 1)) == 0:  # Ray leaves them all in view
            environment["CUDA_VISIBLE_DEVICES"] = ""
        environment["PQL_HYDRA_JOB_LABEL"] = f"[{hydra.job.num}] "
        if run_id := os.environ.get("WANDB_RUN_ID"):
            environment["WANDB_RUN_ID"] = f"{run_id}-{hydra.job.num}"
        return Job(Path(hydra.runtime.output_dir), record, environment)

    def __call__(self, cfg: DictConfig) -> float:
        job = self.prepare(cfg)
        received: list[int] = []

        def pass_on(number: int, _frame: Any) -> None:
            received.append(number)
            job.stop()

        with handling(pass_on):
            job.start()
            while not job.done():
                time.sleep(0.1)
        if read_json(job.folder.summary).get("status") != "finished":
            # Now that the job has saved, let the launcher react: submitit requeues on SIGUSR2.
            for number in received:
                signal.raise_signal(number)
            if signal.SIGTERM in received and "SUBMITIT_EXECUTOR" in os.environ:
                # Slurm is pre-empting or cancelling. A result written now would count as final.
                time.sleep(REQUEUE_WAIT)
        return job.result()
