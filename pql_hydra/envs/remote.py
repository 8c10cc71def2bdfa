"""Environments in their own process, for a simulator that cannot share one. Imports no torch."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import weakref
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pql_hydra.core.env import CLOSE_SECONDS, Env, Step
from pql_hydra.envs.backend import Backend
from pql_hydra.errors import InputError, TrainingError
from pql_hydra.imports import child_environment

ATTRIBUTES = ("spec", "num_envs", "max_episode_steps", "dt", "drops_time_outs", "compile_seconds")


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
        self._answered = False  # whether the last call had its reply
        self._last_known_state: dict[str, Any] = {}
        try:
            vars(self).update(self._call(backend, num_envs, device, seed))
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int, stagger: bool = False) -> Any:
        return _tensor(self._call("reset", seed, stagger))

    def step(self, action: Any) -> Step:
        return self._call("step", np.asarray(action)).map(_tensor)

    def check(self) -> None:
        self._call("check")

    def set_run_steps(self, steps: int) -> None:
        self._call("set_run_steps", steps)

    def explosion_cause(self) -> str | None:
        return self._ask("explosion_cause", otherwise=None)

    def flag_terms(self) -> set[str]:
        return self._ask("flag_terms", otherwise=set())

    def state_dict(self) -> dict[str, Any] | None:
        return self._ask("state_dict", otherwise=None)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._call("load_state_dict", state)

    def lasting_state(self) -> dict[str, Any]:
        self._last_known_state = self._ask("lasting_state", otherwise=self._last_known_state)
        return self._last_known_state

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        self._last_known_state = state
        self._call("load_lasting_state", state, steps)

    def close(self) -> None:
        if self._answered:
            with contextlib.suppress(OSError):
                _send(self._pipe, ("close",))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(CLOSE_SECONDS)
        self._stop()

    def _ask(self, method: str, otherwise: Any) -> Any:
        """For checkpoints and logs, which are still written when the worker has hung or died."""
        if self._answered:
            with contextlib.suppress(TrainingError):
                return self._call(method)
        return otherwise

    def _call(self, *message: Any) -> Any:
        self._answered = False
        try:
            _send(self._pipe, message)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise TrainingError(f"The simulator's process ended with status {status}.") from None
        self._answered = True
        if isinstance(reply, Exception):
            raise reply
        return reply


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Interrupts first, so that `finally` blocks run. Killed while it builds an extension, torch
    would leave a lock file that every later build waits on."""
    try:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)  # with the compiler that it may be running
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(CLOSE_SECONDS)
    finally:
        process.kill()  # some simulators have no way to close
        process.wait()


def _send(pipe: Connection, message: Any) -> None:
    pipe.send_bytes(pickle.dumps(message))  # `send` would move tensors into shared memory


def _tensor(array: Any) -> Any:
    return sys.modules["torch"].from_numpy(array)


def _serve(pipe: Connection) -> None:
    backend, num_envs, device, seed = pipe.recv()
    backend.prepare()
    from pql_hydra.envs.boundary import guarded

    env = guarded(backend, lambda: backend.make(num_envs, device), seed)
    with contextlib.closing(env):
        _send(pipe, {name: getattr(env, name) for name in ATTRIBUTES})
        for method, *arguments in iter(pipe.recv, ("close",)):
            reply = getattr(env, method)(*arguments)
            if method == "reset":
                reply = reply.cpu().numpy()
            elif method == "step":
                reply = reply.map(lambda value: value.cpu().numpy())
            _send(pipe, reply)


def _main() -> int:
    # A background job starts with Ctrl-C ignored, and a scheduler sends SIGTERM to every process.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # The connection fails once the trainer has gone.
    with contextlib.suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as trainer:
        try:
            _serve(trainer)
        except (InputError, TrainingError) as error:
            _send(trainer, error)
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(_main())
