"""Using a checkpoint: its agent, its task, and evaluation. Importing this imports no torch."""

from __future__ import annotations

import contextlib
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, Optional

from typing_extensions import Annotated

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.config.hardware import core_count, resolve_device
from pql_hydra.config.schema import Config, Device, Episodes, Seed
from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import installed
from pql_hydra.core.settings import Settings, one_of
from pql_hydra.envs.registry import import_isaacgym_first, select_simulator
from pql_hydra.runs.folder import find_checkpoint

if TYPE_CHECKING:
    from pql_hydra.core.agent import Agent
    from pql_hydra.core.env import Env


class EvaluateKeys(Settings):
    checkpoint: str
    episodes: Episodes = 64
    seed: Seed = 0
    device: Device = "auto"
    sim: Annotated[str, one_of("auto", "mujoco", "warp", "isaacgym")] = "auto"
    video: Optional[str] = None


def load_saved(path: str | Path) -> tuple[Agent, dict[str, Any]]:
    """The agent, on the CPU, and all else in a checkpoint or a run folder's latest one."""
    # Only torch can tell whether the checkpoint needs Isaac Gym, and then it is too late.
    if "torch" not in sys.modules and installed("isaacgym"):
        with contextlib.suppress(ImportError):
            importlib.import_module("isaacgym")
    import torch

    from pql_hydra.core.agent import Agent
    from pql_hydra.core.checkpoint import read_checkpoint
    from pql_hydra.core.spec import EnvSpec

    file = find_checkpoint(path)
    content = read_checkpoint(file)
    if "agent" not in content:
        raise InputError(f"{file} holds one model's weights, not an agent. Use Agent.restore.")
    with torch.random.fork_rng(devices=[]):
        agent = Agent(spec_of(content["algo"]).build(EnvSpec(**content["spec"]), **content["algo"]))
    agent.load_checkpoint(content, str(file))
    return agent, content


def saved_env(
    agent: Agent, content: Mapping[str, Any], worlds: int, device: str, sim_name: str
) -> Env:
    """The task that `agent` was trained on. MuJoCo's two engines stand in for each other."""
    from pql_hydra.envs.factory import make_env

    if "config" not in content:
        raise InputError("This checkpoint was saved by Agent.save, so it names no task.")
    config = Config.parse(content["config"])
    if sim_name == "auto":
        sim_name = config.sim.name
        if sim_name == "warp" and (device == "cpu" or not installed("mujoco_warp")):
            sim_name = "mujoco"
    sim = config.sim.model_copy(update={"name": sim_name, "threads": core_count()})
    import_isaacgym_first(config.task, sim)
    sim = sim.model_copy(update={"name": select_simulator(config.task, sim, device)})
    # In a process of its own under Isaac Gym, so that this one can still train.
    env = make_env(config.task, sim, worlds, device, secondary=True)
    if env.spec.describe() != agent.spec.describe():
        env.close()
        raise InputError(
            f"The checkpoint is for other dimensions: {agent.spec.describe()}, but "
            f"{config.task.label} now has {env.spec.describe()}."
        )
    return env


def evaluate_checkpoint(
    checkpoint: str | Path,
    episodes: int = 64,
    *,
    seed: int = 0,
    device: str = "auto",
    sim: str = "auto",
    video: str | Path | None = None,
) -> dict[str, float]:
    """Deterministic episodes, one in each of `episodes` worlds. The result has `return_mean`,
    `return_std` and `episodes`. `video` names an .mp4 or .gif to record one more episode to."""
    given = {"episodes": episodes, "seed": seed, "device": device, "sim": sim}
    keys = EvaluateKeys.parse({"checkpoint": str(checkpoint), **given})
    agent, content = load_saved(keys.checkpoint)
    from pql_hydra.training.evaluation import evaluate
    from pql_hydra.training.recording import check_recordable, record_video

    if video is not None:
        check_recordable(Path(video), content)
    device = resolve_device("device", keys.device)
    with contextlib.closing(saved_env(agent, content, keys.episodes, device, keys.sim)) as env:
        result = evaluate(agent.to(device), env, keys.seed)
    if video is not None:
        record_video(find_checkpoint(checkpoint), Path(video).expanduser(), keys.seed)
    return result
