"""Worlds in a process of their own, for a simulator that cannot share one."""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import weakref
from typing import Any

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step
from pql_hydra.core.errors import TrainingError
from pql_hydra.core.imports import child_environment
from pql_hydra.envs.backend import Backend


class RemoteEnv(Env):
    """Tensors cross the pipe through host memory."""

    def __init__(self, backend: Backend, num_envs: int, device: str) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.envs.remote_worker", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the trainer; the worker ends with its pipe
        )
        theirs.close()
        self._stop = weakref.finalize(self, _stop, self._process)
        self.spec, self.num_envs, self.max_episode_steps = self._call(backend, num_envs, device)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        return torch.from_numpy(self._call("reset", seed, stagger))

    def step(self, action: Tensor) -> Step:
        return self._call("step", action.numpy()).map(torch.from_numpy)

    def check(self) -> None:
        self._call("check")

    def close(self) -> None:
        self._stop()

    def _call(self, *message: Any) -> Any:
        try:
            self._pipe.send(message)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise TrainingError(f"The simulator's process ended with status {status}.") from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()  # some simulators have no way to close
    process.wait()
