"""The names that W&B refuses. Importing this imports neither torch nor wandb."""

from __future__ import annotations

import os
import reprlib
from typing import Sequence

from pql_hydra.config.schema import LoggerSettings
from pql_hydra.errors import InputError

MAX_TAG_LENGTH, MAX_PROJECT_LENGTH = 64, 128
NOT_IN_PROJECT, NOT_IN_RUN_ID = "/\\#?%:", ":;,#?/'"


def user_tags(logger: LoggerSettings) -> Sequence[str]:
    from_variable = [tag.strip() for tag in os.environ.get("WANDB_TAGS", "").split(",")]
    return logger.tags or [tag for tag in from_variable if tag]


def check_project(key: str, project: str) -> None:
    if not 1 <= len(project) <= MAX_PROJECT_LENGTH or set(project) & set(NOT_IN_PROJECT):
        raise InputError(
            f"{key}={reprlib.repr(project)}: a W&B project's name has 1 to {MAX_PROJECT_LENGTH} "
            f"characters, and none of {' '.join(NOT_IN_PROJECT)}"
        )


def check_wandb_names(logger: LoggerSettings) -> None:
    """For a new run. It is not in the schema, as a stored run with such a name must still open."""
    if logger.name != "wandb":
        return
    check_project("logger.project", logger.project)
    for tag in user_tags(logger):
        if not 1 <= len(tag) <= MAX_TAG_LENGTH:
            key = "logger.tags" if logger.tags else "WANDB_TAGS"
            raise InputError(
                f"{key} has {reprlib.repr(tag)}, of {len(tag)} characters. "
                f"A W&B tag has 1 to {MAX_TAG_LENGTH}."
            )
    run_id = os.environ.get("WANDB_RUN_ID", "")
    if run_id != run_id.strip() or set(run_id) & set(NOT_IN_RUN_ID):
        raise InputError(
            f"WANDB_RUN_ID={run_id!r}: a W&B run's id has no space at either end, "
            f"and none of {' '.join(NOT_IN_RUN_ID)}"
        )
