"""Weights & Biases. No failure in here may stop a run."""

from __future__ import annotations

import logging
import os
import shlex
import sys
import uuid
from pathlib import Path
from typing import Any, Callable, Mapping

from pql_hydra.config.schema import Config
from pql_hydra.core.agent import Agent
from pql_hydra.runs.folder import RunFolder, read_json
from pql_hydra.runs.objective import Objective
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.wandb_client import (
    abandon_service,
    ends_within,
    import_wandb,
    limit_wait_at_exit,
    logged_in,
    own_mode,
    private_settings,
    resumes_offline,
)
from pql_hydra.training.wandb_names import MAX_TAG_LENGTH, check_wandb_names, user_tags

log = logging.getLogger(__name__)
SCORE = "eval/score"  # `eval.metric` under one name, for the dashboard
TIMEOUT = 30.0  # seconds to wait for the service, at the start and at the end


def new_run_id() -> str:
    """The one that W&B's agent gives, unless the calling program's own run has taken it."""
    given, theirs = os.environ.get("WANDB_RUN_ID"), getattr(sys.modules.get("wandb"), "run", None)
    return given if given and given != getattr(theirs, "id", None) else uuid.uuid4().hex[:12]


class WandbSink(Hook):
    def __init__(self, config: Config, folder: RunFolder, run_id: str) -> None:
        self.run: Any = None
        self.config, self.folder, self.run_id = config, folder, run_id
        self.root = Path(os.environ.get("WANDB_DIR") or folder.path)
        self.part = len(read_json(folder.about, starts=list).get("starts", ())) or 1
        self.status, self._warned = "off", False
        if config.logger.name == "wandb":
            self._attempt(self._start)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        # No `step=`: W&B drops rows whose step is not above the last, as after a resume.
        if self.run is not None:
            key = Objective.of(self.config.eval).key
            score = {SCORE: row[key]} if key in row else {}
            self._attempt(lambda: self.run.log({**row, **score}))

    def video(self, path: Path, env_steps: int) -> None:
        def send() -> None:
            video = import_wandb().Video(str(path), format="mp4")
            self.run.log({"env_steps": env_steps, "eval/video": video})

        if self.run is not None:
            self._attempt(send)

    def on_end(self, summary: Mapping[str, Any]) -> None:
        if self.run is None:
            return
        files = shlex.quote(str(self.run.settings.sync_dir))
        if not ends_within(TIMEOUT, lambda: self._finish(summary)):
            limit_wait_at_exit()
            self._warned = True  # the upload will fail when it is cut off
            log.warning(
                "W&B did not finish in %g s, and may lack the last rows of metrics.jsonl. "
                "To upload what it has saved: wandb sync %s",
                TIMEOUT,
                files,
            )

    def _finish(self, summary: Mapping[str, Any]) -> None:
        status, best = summary["status"], self.folder.best
        self._attempt(lambda: self.run.summary.update(dict(summary)))
        # A run that was stopped is in a hurry.
        if self.config.logger.upload_checkpoint and status == "finished" and best.exists():
            name = f"checkpoint-{self.run_id}"
            self._attempt(lambda: self.run.log_artifact(str(best), name, "model", ["best"]))
        if status == "interrupted":  # W&B shows it as preempted, if its exit code is not 0
            self._attempt(self.run.mark_preempting)
        self._attempt(lambda: self.run.finish(exit_code=0 if status == "finished" else 1))

    def _start(self) -> None:
        check_wandb_names(self.config.logger)
        mode = self._mode()
        if mode == "disabled":
            self.status = mode
            return
        try:
            self.run = self._init(mode, self._id(mode))
        except Exception as error:
            if mode == "offline":
                raise
            log.warning("W&B did not start online (%s). Going offline.", str(error))
        if self.run is None:  # out here, nothing holds the failed start's objects
            mode = "offline"
            run_id = self._id(mode) if abandon_service() else f"{self._part_id()}-offline"
            self.run = self._init(mode, run_id)
        self.status = mode if mode == "offline" else f"{mode}, {self.run.url}"
        self.run.define_metric("env_steps")
        self.run.define_metric("*", step_metric="env_steps")

    def _mode(self) -> str:
        asked = self.config.logger.mode
        if asked == "offline":
            return asked
        mode, reason = own_mode(), "W&B's own setting"
        if mode not in ("offline", "disabled"):
            if logged_in():
                return mode
            mode, reason = "offline", "`wandb login` has not been run, which"
        if asked == "online":
            log.warning("logger.mode=online, but %s makes this run %s.", reason, mode)
        return mode

    def _id(self, mode: str) -> str:
        """The run's own, unless syncing would make one part of a resumed run replace another."""
        if self.part == 1 or resumes_offline():
            return self.run_id
        offline_parts = list(self.root.glob(f"wandb/offline-run-*/run-{self.run_id}.wandb"))
        return self._part_id() if mode == "offline" or offline_parts else self.run_id

    def _part_id(self) -> str:
        return f"{self.run_id}-part{self.part}"

    def _init(self, mode: str, run_id: str) -> Any:
        wandb, config, keys = import_wandb(), self.config, self.config.logger
        algo, task = config.algo["name"], config.task.label
        default_name = f"{algo}-{task}-seed{config.seed}"
        settings = {"silent": True, **private_settings()}
        if mode != "offline":
            settings["init_timeout"] = TIMEOUT
        if "finish_timeout" in wandb.Settings.model_fields:  # ends what outlasts our own wait
            settings["finish_timeout"] = 2 * TIMEOUT
        return wandb.init(
            id=run_id,
            resume="allow" if mode != "offline" or resumes_offline() else None,
            mode=mode,
            project=keys.project,
            entity=keys.entity,
            group=keys.group,
            tags=[*user_tags(keys), algo[:MAX_TAG_LENGTH], task[:MAX_TAG_LENGTH]],
            name=config.name or os.environ.get("WANDB_NAME") or default_name,
            dir=str(self.root),
            config=config.model_dump(),
            allow_val_change=True,
            reinit="create_new",  # leaves a run of the calling program alone
            settings=wandb.Settings(**settings),
        )

    def _attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except Exception as error:
            if not self._warned:
                self._warned = True
                log.warning("W&B failed (%s). Training goes on, and so does metrics.jsonl.", error)
