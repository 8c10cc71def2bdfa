"""Whether episodes are of this task, and their rows as replay has them."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import torch

from pql_hydra.buffers.demonstrations import Demonstrations
from pql_hydra.buffers.ring import pack
from pql_hydra.core.batch import Batch
from pql_hydra.core.env import Env
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.boundary import Boundary
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import innermost
from pql_hydra.errors import InputError
from pql_hydra.storage.episodes import Episodes
from pql_hydra.tasks.term_task import TermTask

SLACK = 1e-3  # by which an action may pass its bounds, as a share of half of their range


def task_record(env: Env) -> str:
    """What decides the meaning of an observation's columns and of a reward, as far as it shows."""
    record: dict[str, Any] = {
        "observations": [x for group in env.spec.groups.values() for x in group]
    }
    inner: Any = innermost(env)
    if isinstance(inner, TaskEnv):
        record["task"] = type(inner.task).__name__
        if isinstance(inner.task, TermTask):
            record["rewards"] = inner.task.reward_weights()
    elif isinstance(inner, Boundary) and hasattr(inner.env, "registered_id"):
        record["task"] = inner.env.registered_id
    return json.dumps(record)


def require_fit(episodes: Episodes, env: Env) -> None:
    spec = env.spec
    for name, width in (("obs", spec.critic_dim), ("action", spec.action_dim)):
        if (found := getattr(episodes, name).shape[1]) != width:
            raise InputError(f"{name} has {found} columns, but the task has {spec.describe()}.")
    outside = np.abs(_unit_actions(episodes, spec)) > 1 + SLACK
    if outside.any():
        step, column = np.argwhere(outside)[0]
        raise InputError(
            f"action[{column}] is {episodes.action[step, column]:g} at step {step:,}, outside the "
            f"task's bounds of {spec.action_low[column]:g} to {spec.action_high[column]:g}."
        )
    try:
        theirs = dict(json.loads(episodes.task or "{}"))
    except (ValueError, TypeError):
        raise InputError(
            "its entry `task` is not one that pql_hydra wrote. Leave it out."
        ) from None
    for key, ours in json.loads(task_record(env)).items():
        if theirs.get(key, ours) != ours:
            raise InputError(
                f"it was recorded with the {key} {theirs[key]}, but this run has {ours}. Record it "
                "again with this run's task keys."
            )


def as_rows(episodes: Episodes, spec: EnvSpec) -> Demonstrations:
    action = _unit_actions(episodes, spec).clip(-1, 1)
    columns = episodes.obs, action, episodes.reward, ~episodes.terminated, episodes.next_obs
    rows = pack(Batch(*(torch.from_numpy(column).float() for column in columns)))
    return Demonstrations(rows, torch.from_numpy(episodes.ends))


def _unit_actions(episodes: Episodes, spec: EnvSpec) -> np.ndarray:
    low, high = np.array(spec.action_low), np.array(spec.action_high)
    return (2 * episodes.action - (high + low)) / np.maximum(high - low, np.finfo(np.float32).tiny)
