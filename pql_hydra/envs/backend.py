"""What a simulator tells the trainer about itself. Importing this imports no torch."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any, ClassVar, Mapping

from pql_hydra.core.env import Env
from pql_hydra.envs.settings import SimSettings, TaskSettings
from pql_hydra.envs.stored_model import StoredModel
from pql_hydra.errors import InputError
from pql_hydra.imports import installed


class Backend:
    """Subclasses give `make`. docs/simulators.md describes the rest."""

    Settings: ClassVar[type[SimSettings]] = SimSettings
    name: ClassVar[str] = ""  # its option of the `sim` group
    requires: ClassVar[Mapping[str, str]] = {}  # each module, and how to get it
    import_first: ClassVar[tuple[str, ...]] = ()  # modules that refuse to load after torch
    one_per_process: ClassVar[bool] = False
    default_stream: ClassVar[bool] = False  # it cannot be told which CUDA stream to use
    draws: ClassVar[bool] = False
    family: ClassVar[str] = ""  # a run can move between the simulators of one family
    evaluating = False  # whether `make` is asked for environments for evaluation or video
    cuda_graphs = True  # whether the simulator may capture graphs of its own
    stored_model: StoredModel | None = None  # a run's copy of `model_file`, to use in its place
    stored_motion: StoredModel | None = None  # the same for `motion_path`
    model_is_chosen = False  # the user has named a model file in place of a saved run's
    motion_is_chosen = False  # or other clips

    def __init__(self, task: TaskSettings, sim: SimSettings) -> None:
        self.task = task
        self.sim: Any = self.Settings.parse(sim.model_dump(), prefix="sim.")

    def make(self, num_envs: int, device: str) -> Env:
        """The environments. They may be on another device than the one asked for."""
        raise NotImplementedError

    def make_drawn(self) -> Env:
        """One environment, for video."""
        return self.make(1, "cpu")

    def handover(self) -> bytes:
        """A pickled function that gives the video process what only this one has, if anything."""
        return b""

    def check(self, device: str) -> None:
        """Raise InputError if this cannot run the task. Nothing has been built yet."""
        for key in ("info_keys", "privileged_keys"):
            if getattr(self.task, key):
                raise InputError(f"task.{key} applies to task=gym only, not to {self.task.name}.")

    def located_task(self) -> TaskSettings:
        """The task's keys as a run saves them."""
        return self.task

    def has_users_model(self) -> bool:
        """Whether the task runs a MuJoCo model that may change without pql_hydra changing."""
        return False

    def model_key(self) -> str:
        """The key of `task.kwargs` that names the robot's file, if one does."""
        return ""

    def model_file(self) -> Path | None:
        """The robot's file, if it is one that a run should keep a copy of."""
        return None

    def motion_key(self) -> str:
        """The key of `task.kwargs` that names clips, if one does."""
        return ""

    def motion_path(self) -> Path | None:
        """The clip, or the folder of clips, that the task is built from."""
        if self.stored_motion:
            return self.stored_motion.copy.file
        given = self.task.kwargs.get(self.motion_key())
        return Path(str(given)).expanduser().resolve() if given else None

    def describe(self) -> str:
        return self.name or type(self).__name__

    def engine_name(self) -> str:
        """For a result: what simulated it, without this machine's details."""
        return self.describe()

    def prepare(self, for_this_process: bool = True) -> None:
        """Runs before anything imports torch, where that can be arranged."""
        for module, remedy in self.requires.items():
            if not installed(module):
                raise self.cannot(f"task={self.task.name} needs {module}. {remedy}")
        for module in self.import_first if for_this_process else ():
            if "torch" in sys.modules and module not in sys.modules:
                raise self.cannot(f"Put `import {module}` first in your program, before torch.")
            importlib.import_module(module)

    def cannot(self, reason: str) -> InputError:
        return InputError(reason)
