"""Weights & Biases. No failure in here may stop a run."""

from __future__ import annotations

import inspect
import logging
import os
import sys
import uuid
from pathlib import Path
from typing import Any, Callable, Mapping

from pql_hydra.config.schema import Config
from pql_hydra.core.agent import Agent
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training.hooks import Hook, Row

log = logging.getLogger(__name__)
TIMEOUT = 30.0  # seconds to wait for the service, at the start and at the end


def logged_in() -> bool:
    """Never prompts, and asks no server."""
    import wandb

    if wandb.run is not None:  # then `login` answers False, whoever asks
        return bool(wandb.run.settings.mode == "online" or wandb.run.settings.api_key)
    if "prompt" in inspect.signature(wandb.login).parameters:
        return bool(wandb.login(prompt=False, verify=False))
    return bool(getattr(wandb, "api").api_key)  # noqa: B009 (clients for Python 3.8)


def new_run_id() -> str:
    """The one that W&B's agent gives, unless the calling program's own run has taken it."""
    given, theirs = os.environ.get("WANDB_RUN_ID"), getattr(sys.modules.get("wandb"), "run", None)
    return given if given and given != getattr(theirs, "id", None) else uuid.uuid4().hex[:12]


class WandbSink(Hook):
    def __init__(self, config: Config, folder: RunFolder, run_id: str) -> None:
        self.run: Any = None
        self.best, self.status, self._warned = folder.best, "off", False
        if config.logger.name == "wandb":
            self._attempt(lambda: self._start(config, folder.path, run_id))

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        # No `step=`: W&B drops rows whose step is not above the last, as after a resume.
        if self.run is not None:
            self._attempt(lambda: self.run.log(dict(row)))

    def video(self, path: Path, env_steps: int) -> None:
        import wandb

        if self.run is not None:
            at, file = {"env_steps": env_steps}, str(path)
            self._attempt(
                lambda: self.run.log({**at, "eval/video": wandb.Video(file, format="mp4")})
            )

    def on_end(self, summary: Mapping[str, Any]) -> None:
        if self.run is None:
            return
        self._attempt(lambda: self.run.summary.update(dict(summary)))
        if summary["status"] == "finished" and self.best.exists():  # a stopped run is in a hurry
            name = f"checkpoint-{self.run.id}"
            self._attempt(lambda: self.run.log_artifact(str(self.best), name, "model", ["best"]))
        self._attempt(lambda: self.run.finish(exit_code=int(summary["status"] == "failed")))

    def _start(self, config: Config, folder: Path, run_id: str) -> None:
        import wandb

        keys = config.logger
        mode: Any = keys.mode if keys.mode != "auto" else os.environ.get("WANDB_MODE", "online")
        if mode == "online" and not logged_in():
            if keys.mode == "online":
                log.warning(
                    "logger.mode=online, but `wandb login` has not been run. Going offline."
                )
            mode = "offline"
        settings: dict[str, Any] = {"console": "off", "silent": True, "init_timeout": TIMEOUT}
        if "finish_timeout" in wandb.Settings.model_fields:
            settings["finish_timeout"] = TIMEOUT
        name = f"{config.algo['name']}-{config.task.label}-seed{config.seed}"
        tags = [tag.strip() for tag in os.environ.get("WANDB_TAGS", "").split(",") if tag.strip()]

        def init(mode: Any) -> Any:
            return wandb.init(
                id=run_id,
                resume="allow" if mode == "online" else None,
                mode=mode,
                project=keys.project,
                entity=keys.entity,
                group=keys.group,
                tags=[*(keys.tags or tags), config.algo["name"], config.task.label[:64]],
                name=config.name or os.environ.get("WANDB_NAME") or name,
                dir=os.environ.get("WANDB_DIR") or str(folder),
                config=config.model_dump(),
                allow_val_change=True,
                reinit="create_new",  # leaves a run of the calling program alone
                settings=wandb.Settings(**settings),
            )

        try:
            self.run = init(mode)
        except Exception as error:
            if mode != "online":
                raise
            log.warning("W&B cannot be reached (%s). Going offline.", error)
            mode = "offline"
            self.run = init(mode)
        self.status = f"online, {self.run.url}" if mode == "online" else mode
        self.run.define_metric("env_steps")
        self.run.define_metric("*", step_metric="env_steps")

    def _attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except Exception as error:
            if not self._warned:
                self._warned = True
                log.warning("W&B failed (%s). Training goes on, and so does metrics.jsonl.", error)
