"""IsaacGymEnvs' own task configs, with our keys applied."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any, Mapping

from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pql_hydra.cli.hydra_access import ConfigLoader, create_config_search_path, hydra_errors, plain
from pql_hydra.errors import InputError, suggest
from pql_hydra.settings import flatten

# By how the task's id starts.
UNSUPPORTED = {
    "HumanoidAMP": "it leaves resets to its own trainer, and its reward to a discriminator",
    "AllegroHandDextreme": "it returns named observations, not one vector",
    "Factory": "it reads its config from IsaacGymEnvs' own Hydra app",
    "IndustReal": "it reads its config from IsaacGymEnvs' own Hydra app",
}
# What most upstream tasks, or the lightest, run thousands of environments with.
SMALLEST_BUFFERS = {
    "sim.physx.max_gpu_contact_pairs": 1024 * 1024,
    "sim.physx.default_buffer_size_multiplier": 5.0,
}
BUFFER_MARGIN = 4  # over the YAML's share for each environment, as a few vary more than many


def upstream_config(
    task_id: str, settings: Mapping[str, Any], num_envs: int, device: str, evaluating: bool = False
) -> dict[str, Any]:
    """`settings` are the `task.kwargs` keys."""
    for prefix, reason in UNSUPPORTED.items():
        if task_id.startswith(prefix):
            raise InputError(f"task.id={task_id} cannot be trained here: {reason}.")
    package = importlib.import_module("isaacgymenvs")  # which registers its resolvers
    setup_globals()
    loader = ConfigLoader(create_config_search_path(str(Path(package.__path__[0]) / "cfg")))
    known = [x for x in loader.get_group_options("task") if not x.startswith(tuple(UNSUPPORTED))]
    if task_id not in known:
        raise InputError(
            f"task.id={task_id} is not an IsaacGymEnvs task. {suggest(task_id, known)}"
        )
    overrides = [
        f"task={task_id}",
        "train=AntPPO",  # unused, but not every task has the one that the default names
        f"sim_device={device}",
        f"rl_device={device}",
        f"pipeline={'cpu' if device == 'cpu' else 'gpu'}",
        "headless=true",
    ]
    with hydra_errors():
        task = loader.load_configuration("config", overrides, RunMode.RUN).task
        if evaluating:
            _shrink_buffers(task, num_envs / task.env.numEnvs)
        valid = dict(flatten(plain(task)))
        for key, value in flatten(settings):
            if key not in valid:
                raise InputError(
                    f"task.kwargs.{key}: {task_id} has no such setting. {suggest(key, valid)}"
                )
            OmegaConf.update(task, key, value)
        task.env.numEnvs = num_envs
        cfg = plain(task)
    if evaluating:
        _drop_schedules(cfg.get("task", {}).get("randomization_params", {}))
    return cfg


def _shrink_buffers(task: DictConfig, share: float) -> None:
    """PhysX allocates them at once, and the YAML sizes them for thousands of environments."""
    for key, smallest in SMALLEST_BUFFERS.items():
        size = OmegaConf.select(task, key)
        if size is not None:
            needed = max(smallest, size * share * BUFFER_MARGIN)
            OmegaConf.update(task, key, type(size)(min(size, needed)))


def _drop_schedules(parameters: dict[str, Any]) -> None:
    """Randomisation grows with the simulator's own frame count, so each evaluation would get more
    than the last. Without a schedule it is at full strength. What is drawn once stays as it is."""
    if not parameters.get("setup_only"):
        parameters.pop("schedule", None)
    for value in parameters.values():
        if isinstance(value, dict):
            _drop_schedules(value)
