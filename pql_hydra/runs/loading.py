"""A checkpoint's agent, and its simulator. Importing this imports no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.schema import Config
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.registry import Shipped, backend_of
from pql_hydra.envs.stored_model import MOTION_FOLDER, StoredModel
from pql_hydra.errors import InputError
from pql_hydra.motions.keys import for_another_clip
from pql_hydra.runs.action_scale import keep_action_scale
from pql_hydra.runs.conditions import changed_task
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.recovery import alternative, read_saved
from pql_hydra.runtime.hardware import core_count

if TYPE_CHECKING:
    from pql_hydra.core.agent import Agent


def read_agent(path: str | Path, usage: str = "load the path ") -> dict[str, Any]:
    """The content of a checkpoint that holds an agent, or of a run folder's latest one.
    `usage` is how the caller is given a path, for a message that offers another."""
    file = find_checkpoint(path)
    try:
        content = read_saved(file)
    except InputError as error:
        raise InputError(f"{error}{alternative(file, usage)}") from None
    if "agent" not in content:
        raise InputError(f"{file} holds one model's weights, not an agent. Use Agent.restore.")
    return content


def agent_of(content: Mapping[str, Any], source: str) -> Agent:
    """On the CPU."""
    import torch

    from pql_hydra.core.agent import Agent
    from pql_hydra.core.spec import EnvSpec

    spec = EnvSpec.from_dict(content["spec"])
    with torch.random.fork_rng(devices=[]):
        agent = Agent(spec_of(content["algo"]).build(spec, **content["algo"]))
    agent.load_checkpoint(content, source)
    return agent


def load_saved(path: str | Path, usage: str = "load the path ") -> tuple[Agent, dict[str, Any]]:
    """The agent, and all else that `read_agent` gives."""
    content = read_agent(path, usage)
    return agent_of(content, str(find_checkpoint(path))), content


def steps_of(content: Mapping[str, Any]) -> int:
    """The transitions that a run's checkpoint has trained on."""
    return (content.get("engine") or content["lineage"])["counters"]["env_steps"]


def saved_backend(
    content: Mapping[str, Any],
    checkpoint: Path,
    overrides: Sequence[str] = (),
    device: str = "cpu",
    name: str = "auto",
) -> Backend:
    """The task of the file `checkpoint`, whose `content` this is, under the conditions that
    `overrides` set. The robot is the run's own copy, unless they name another.

    `auto` is the checkpoint's simulator, or the one of its family that suits this machine.
    """
    if "config" not in content:
        raise InputError("This checkpoint was saved by Agent.save, so it names no task.")
    keys = set(map(key_of, overrides))
    task = changed_task(for_another_clip(content["config"]["task"], keys), overrides)
    config = Config.parse({**content["config"], "task": task})

    def called(name: str) -> Backend:
        sim = config.sim.model_copy(update={"name": name, "threads": core_count()})
        return backend_of(config.task, sim, device)

    if config.sim.target and name not in ("auto", config.sim.name):
        raise InputError(f"sim={name} cannot stand in for sim.target={config.sim.target}.")
    backend = called(config.sim.name if name == "auto" else name)
    if name == "auto" and isinstance(backend, Shipped) and not backend.is_preferred(device):
        backend = called(backend.family or backend.name)
    backend.prepare(for_this_process=False)
    backend.check(device)
    backend.cuda_graphs = config.cuda_graphs
    keep_action_scale(backend, content)
    if check := getattr(getattr(backend, "task_class", None), "check_changes", None):
        check(changed_task({}, overrides).get("kwargs", {}).get("terms"), backend.task.randomize)
    backend.model_is_chosen = f"task.kwargs.{backend.model_key()}" in keys
    if not backend.model_is_chosen and (stored := StoredModel.beside(checkpoint)):
        stored.tell_if_original_changed()
        backend.stored_model = stored
    backend.motion_is_chosen = f"task.kwargs.{backend.motion_key()}" in keys
    if not backend.motion_is_chosen and (motion := StoredModel.beside(checkpoint, MOTION_FOLDER)):
        motion.tell_if_original_changed()
        backend.stored_motion = motion
    return backend
