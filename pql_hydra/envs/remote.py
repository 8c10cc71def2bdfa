"""Worlds in a process of their own, for a simulator that cannot share one. Imports no torch."""

from __future__ import annotations

import contextlib
import multiprocessing
import subprocess
import sys
import weakref
from multiprocessing.connection import Connection
from typing import Any

from pql_hydra.core.env import Env, Step
from pql_hydra.core.errors import InputError, TrainingError
from pql_hydra.core.imports import child_environment
from pql_hydra.envs.backend import Backend


class RemoteEnv(Env):
    """Tensors cross the pipe through host memory."""

    def __init__(self, backend: Backend, num_envs: int, device: str) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.envs.remote", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the trainer; the worker ends with its pipe
        )
        theirs.close()
        self._stop = weakref.finalize(self, _stop, self._process)
        self.spec, self.num_envs, self.max_episode_steps = self._call(backend, num_envs, device)

    def reset(self, seed: int, stagger: bool = False) -> Any:
        return _tensor(self._call("reset", seed, stagger))

    def step(self, action: Any) -> Step:
        return self._call("step", action.numpy()).map(_tensor)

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


def _tensor(array: Any) -> Any:
    return sys.modules["torch"].from_numpy(array)


def _serve(pipe: Connection) -> None:
    backend, num_envs, device = pipe.recv()
    backend.prepare()
    import torch

    env = backend.make(num_envs, device)
    pipe.send((env.spec, env.num_envs, env.max_episode_steps))
    commands = {
        "reset": lambda *arguments: env.reset(*arguments).cpu().numpy(),
        "step": lambda x: env.step(torch.tensor(x).to(env.device)).map(lambda y: y.cpu().numpy()),
        "check": env.check,
    }
    while True:
        command, *arguments = pipe.recv()
        pipe.send(commands[command](*arguments))


if __name__ == "__main__":
    # The connection fails once the trainer has gone.
    with contextlib.suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as trainer:
        try:
            _serve(trainer)
        except (InputError, TrainingError) as error:
            trainer.send(error)
