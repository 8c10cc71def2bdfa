"""Worlds in a process of their own, for a simulator that cannot share one. Imports no torch."""

from __future__ import annotations

import contextlib
import multiprocessing
import subprocess
import sys
import weakref
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pql_hydra.core.env import CLOSE_SECONDS, Env, Step
from pql_hydra.core.errors import InputError, TrainingError
from pql_hydra.core.imports import child_environment
from pql_hydra.envs.backend import Backend


class RemoteEnv(Env):
    """Tensors cross the pipe through host memory."""

    def __init__(self, backend: Backend, num_envs: int, device: str, seed: int = 0) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pql_hydra.envs.remote", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the trainer; the worker ends with its pipe
        )
        theirs.close()
        self._stop = weakref.finalize(self, _stop, self._process)
        sizes = self._call(backend, num_envs, device, seed)
        self.spec, self.num_envs, self.max_episode_steps = sizes

    def reset(self, seed: int, stagger: bool = False) -> Any:
        return _tensor(self._call("reset", seed, stagger))

    def step(self, action: Any) -> Step:
        return self._call("step", np.asarray(action)).map(_tensor)

    def check(self) -> None:
        self._call("check")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send(("close",))
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_SECONDS)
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
    backend, num_envs, device, seed = pipe.recv()
    backend.prepare()
    from pql_hydra.envs.boundary import guarded

    env = guarded(backend, lambda: backend.make(num_envs, device), seed)
    pipe.send((env.spec, env.num_envs, env.max_episode_steps))
    commands: dict[str, Any] = {
        "reset": lambda *arguments: env.reset(*arguments).cpu().numpy(),
        "step": lambda x: env.step(x).map(lambda y: y.cpu().numpy()),
        "check": env.check,
    }
    for command, *arguments in iter(pipe.recv, ("close",)):
        pipe.send(commands[command](*arguments))
    env.close()


if __name__ == "__main__":
    # The connection fails once the trainer has gone.
    with contextlib.suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as trainer:
        try:
            _serve(trainer)
        except (InputError, TrainingError) as error:
            trainer.send(error)
