"""Every config key outside `algo.*`, with what it allows. Defaults are in `cfg/`."""

from __future__ import annotations

import math
import re
from typing import Any, Dict, Iterator, List, Literal, Mapping, Optional, Union

from pydantic import BeforeValidator
from typing_extensions import Annotated

from pql_hydra.core.settings import Settings, one_of, real, whole
from pql_hydra.runtime.schedule import MAX_ENVS, Topology


def _device(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value).lower()):
        raise ValueError("must be auto, cpu, cuda or cuda:N")
    return str(value).lower()


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, (list, tuple)) else [value]


Device = Annotated[str, BeforeValidator(_device)]
Seed = Annotated[int, whole(0, 2**32 - 1)]
Episodes = Annotated[int, whole(1, MAX_ENVS)]
Threads = Annotated[Union[int, Literal["auto"]], whole(1, 1024, also=("auto",))]
Names = Annotated[List[str], BeforeValidator(_listed)]
Bounds = Annotated[Optional[List[float]], BeforeValidator(_listed)]


class TaskSettings(Settings):
    name: str
    target: Optional[str]
    library: Optional[Literal["isaacgym", "gym"]]
    id: Optional[str]
    kwargs: Dict[str, Any]
    reward_scale: Annotated[Union[Literal["auto"], float], real(0, above=True, also=("auto",))]
    action_low: Bounds
    action_high: Bounds
    value_limit: Annotated[float, real(0, 1e30, above=True)]
    vectorize: Annotated[str, one_of("sync", "async")]
    autoreset: Annotated[str, one_of("same_step", "next_step")]
    privileged_keys: Names
    info_keys: Names

    @property
    def label(self) -> str:
        return self.id if self.id and self.name == self.library else self.name


class SimSettings(Settings):
    name: Annotated[str, one_of("auto", "mujoco", "warp", "isaacgym")]
    threads: Threads
    max_contacts: Annotated[int, whole(1, 10**5)]
    max_constraints: Annotated[int, whole(1, 10**5)]


class LoggerSettings(Settings):
    name: Annotated[str, one_of("wandb", "none")]
    mode: Annotated[str, one_of("auto", "online", "offline")]
    project: str
    entity: Optional[str]
    group: Optional[str]
    tags: Names
    video: bool


class EvalSettings(Settings):
    episodes: Episodes
    every_seconds: Annotated[Union[float, Literal["auto"]], real(0, above=True, also=("auto",))]


class CheckpointSettings(Settings):
    every_seconds: Annotated[float, real(0)]
    replay: bool


class Config(Settings):
    num_envs: Annotated[int, whole(1, MAX_ENVS)]
    seed: Seed
    device: Device
    preset: Annotated[str, one_of("auto", "cpu", "gpu")]
    threads: Threads
    compile: bool
    mixed_precision: bool
    max_steps: Annotated[Optional[int], whole(1, 10**15, also=(None,))]
    max_seconds: Annotated[Optional[float], real(0, above=True, also=(None,))]
    resume: Optional[str]
    log_every_seconds: Annotated[float, real(0)]
    algo: Dict[str, Any]  # validated by the algorithm's own Settings
    task: TaskSettings
    sim: SimSettings
    topology: Topology
    logger: LoggerSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings

    def budget_used(self, env_steps: int, seconds: float) -> float:
        """The larger share of `max_steps` and `max_seconds` that is spent."""
        return max(
            env_steps / (self.max_steps or math.inf), seconds / (self.max_seconds or math.inf)
        )


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested dicts, with its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def assign(values: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key in nested dicts."""
    *parents, last = key.split(".")
    for parent in parents:
        values = values.setdefault(parent, {})
    values[last] = value
