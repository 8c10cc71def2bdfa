"""Weights & Biases. No failure in here may stop a run."""

from __future__ import annotations

import inspect
import logging
import os
from pathlib import Path
from typing import Any, Callable, Mapping

from pql_hydra.config.schema import Config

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


class WandbSink:
    def __init__(self, config: Config, folder: Path, run_id: str) -> None:
        self.run: Any = None
        self.status = "off"
        self._warned = False
        if config.logger.name == "wandb":
            self._attempt(lambda: self._start(config, folder, run_id))

    def row(self, row: Mapping[str, Any]) -> None:
        # No `step=`: W&B drops rows whose step is not above the last, as after a resume.
        if self.run is not None:
            self._attempt(lambda: self.run.log(dict(row)))

    def video(self, path: Path, env_steps: int) -> None:
        import wandb

        self._attempt(
            lambda: self.row(
                {"env_steps": env_steps, "eval/video": wandb.Video(str(path), format="mp4")}
            )
        )

    def finish(self, summary: Mapping[str, Any], best: Path) -> None:
        if self.run is None:
            return
        self._attempt(lambda: self.run.summary.update(dict(summary)))
        if summary["status"] == "finished" and best.exists():  # an interrupted run is in a hurry
            name = f"checkpoint-{self.run.id}"
            self._attempt(lambda: self.run.log_artifact(str(best), name, "model", ["best"]))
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

        def init(mode: Any) -> Any:
            return wandb.init(
                id=run_id,
                resume="allow" if mode == "online" else None,
                mode=mode,
                project=keys.project,
                entity=keys.entity,
                group=keys.group,
                tags=[*keys.tags, config.algo["name"], config.task.label[:64]],
                name=f"{config.algo['name']}-{config.task.label}-seed{config.seed}",
                dir=str(folder),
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
