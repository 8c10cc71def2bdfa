"""Every config key outside `algo.*`, `task.*`, `sim.*` and `topology.*`. Defaults are in `cfg/`."""

from __future__ import annotations

import math
import re
from typing import Any, Dict, Literal, Mapping, Optional, Union

from pydantic import BeforeValidator, ConfigDict, Field
from typing_extensions import Annotated

from pql_hydra.envs.settings import SimSettings, TaskSettings
from pql_hydra.runtime.schedule import MAX_ENVS, Placement, Topology, is_on_policy
from pql_hydra.settings import Names, Settings, Threads, one_of, real, whole_number


def _device(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value).lower()):
        raise ValueError("must be auto, cpu, cuda or cuda:N")
    return str(value).lower()


def _metric(value: Any) -> str:
    """Also as metrics.jsonl and the evaluate command spell it."""
    name = re.sub("^eval/", "", str(value))
    return "return" if name == "return_mean" else name


Device = Annotated[str, BeforeValidator(_device)]
Seed = Annotated[int, whole_number(0, 2**32 - 1)]
Episodes = Annotated[int, whole_number(1, MAX_ENVS)]
EpisodeSteps = Annotated[Union[int, Literal["auto"]], whole_number(1, 10**9, also=("auto",))]


class OpenSimSettings(SimSettings):
    model_config = ConfigDict(extra="allow")  # validated by the backend's own Settings


class LoggerSettings(Settings):
    name: Annotated[str, one_of("wandb", "tensorboard", "none")]
    mode: Annotated[str, one_of("auto", "online", "offline")]
    project: str
    entity: Optional[str]
    group: Optional[str]
    tags: Names
    video: bool
    upload_checkpoint: bool


class EvalSettings(Settings):
    episodes: Annotated[int, whole_number(0, MAX_ENVS)]
    metric: Annotated[str, BeforeValidator(_metric)]
    lower_is_better: bool
    max_episode_steps: EpisodeSteps
    every_steps: Annotated[
        Union[int, Literal["auto"], None], whole_number(1, 10**15, also=("auto", None))
    ]
    every_seconds: Annotated[Union[float, Literal["auto"]], real(0, above=True, also=("auto",))]


class CheckpointSettings(Settings):
    every_seconds: Annotated[float, real(0)]
    replay: bool
    keep_every_steps: Annotated[Optional[int], whole_number(1, 10**15, also=(None,))]


class Config(Settings):
    format_version: Literal[3]
    num_envs: Annotated[int, whole_number(1, MAX_ENVS)]
    seed: Seed
    device: Device
    preset: Annotated[str, one_of("auto", "cpu", "gpu")]
    threads: Threads
    compile: bool
    mixed_precision: bool
    cuda_graphs: bool
    max_steps: Annotated[Optional[int], whole_number(1, 10**15, also=(None,))]
    max_seconds: Annotated[Optional[float], real(0, above=True, also=(None,))]
    stop_at: Annotated[Optional[float], real(-1e12, also=(None,))]
    stop_at_return: Annotated[Optional[float], real(-1e12, also=(None,))]
    name: Optional[Annotated[str, Field(min_length=1, max_length=128)]]
    resume: Optional[str]
    init_from: Optional[str]
    log_every_seconds: Annotated[float, real(0)]
    hang_seconds: Annotated[Optional[float], real(0, above=True, also=(None,))]
    algo: Dict[str, Any]  # validated by the algorithm's own Settings
    task: TaskSettings
    sim: OpenSimSettings
    topology: Topology
    logger: LoggerSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Config:
        if cls is Config and is_on_policy(values):
            return OnPolicyConfig.parse(values, prefix)
        return super().parse(values, prefix)

    def budget_used(self, env_steps: int, seconds: float) -> float:
        """The larger share of `max_steps` and `max_seconds` that is spent."""
        return max(
            env_steps / (self.max_steps or math.inf), seconds / (self.max_seconds or math.inf)
        )


class OnPolicyConfig(Config):
    topology: Placement  # type: ignore[assignment]
