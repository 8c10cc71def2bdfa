"""An Isaac Gym environment in a process of its own, since a process can hold only one."""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import weakref
from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import OpaqueEnv, Step
from pql_hydra.core.errors import InputError, TrainingError
from pql_hydra.core.imports import child_environment


class RemoteEnv(OpaqueEnv):
    """`arguments` are those of IsaacGymEnv. Tensors cross the pipe through host memory."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.device = torch.device("cpu")
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.envs.remote_worker", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the trainer; the worker ends with its pipe
        )
        theirs.close()
        self._stop = weakref.finalize(self, _stop, self._process)
        self.spec, self.num_envs, self.max_episode_steps = self._call(*arguments)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        return torch.from_numpy(self._call("reset", seed, stagger))

    def step(self, action: Tensor) -> Step:
        return self._call("step", action.numpy()).map(torch.from_numpy)

    def close(self) -> None:
        self._stop()

    def _call(self, *message: Any) -> Any:
        try:
            self._pipe.send(message)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise TrainingError(f"The simulator's process ended with status {status}.") from None
        if isinstance(reply, InputError):
            raise reply
        return reply


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()  # Isaac Gym has no way to close
    process.wait()
