"""Child processes that start at once, forked from a server that has imported torch already.

Each is a real process, with its own signals, exit status, environment, folder and pipes. But it
cannot show anything about start-up or the order of imports: for that, a test asks for the
`new_interpreters` fixture.
"""

import atexit
import fcntl
import gc
import importlib
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from multiprocessing import reduction
from multiprocessing.connection import Client, Connection
from pathlib import Path
from types import ModuleType

PYTHON = sys.executable  # which a test may replace
TESTS = Path(__file__).resolve().parents[1]
SERVE = "import sys, support.fork_server; support.fork_server.serve(sys.argv[1])"
enabled = sys.platform == "linux"  # elsewhere, system libraries do not survive a fork
imported_first = ()  # empty modules that a child finds imported, as if before torch
_address = None
_starting = threading.Lock()


class Popen(subprocess.Popen):
    """Forks `python -m pql_hydra.*`, and starts any other command as usual."""

    _connection = None

    def forks(self, args):
        return args[:2] == [PYTHON, "-m"] and args[2].startswith("pql_hydra.")

    def __init__(self, args, *positional, **options):
        self._new_session = options.get("start_new_session", False)
        super().__init__(args, *positional, **options)

    def _execute_child(self, *arguments):
        args, _, preexec_fn, _, pass_fds, cwd, env = arguments[:7]
        if not (enabled and preexec_fn is None and isinstance(args, list) and self.forks(args)):
            super()._execute_child(*arguments)
            return
        pipes = arguments[10:16]
        stdin, _, _, stdout, _, stderr = pipes
        files = {number: number for number in (0, 1, 2, *pass_fds)}
        files.update({n: end for n, end in enumerate((stdin, stdout, stderr)) if end != -1})
        request = {
            "arguments": [os.fspath(argument) for argument in args[1:]],
            "environment": dict(os.environ if env is None else env),
            "folder": os.path.abspath(cwd or "."),
            "new_session": self._new_session,
            "imported_first": imported_first,
        }
        self._connection = Client(_server_address())
        self._connection.send((request, list(files)))
        for file in files.values():
            reduction.send_handle(self._connection, file, None)
        self.pid = self._connection.recv()
        self._close_pipe_fds(*pipes)

    def poll(self):
        if self._connection is None:
            return super().poll()
        return self._status(timeout=0)

    def _wait(self, timeout):
        if self._connection is None:
            return super()._wait(timeout)
        if self._status(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _status(self, timeout):
        if self.returncode is None and self._connection.poll(timeout):
            self.returncode = self._connection.recv()
            self._connection.close()
        return self.returncode


class Program(Popen):
    """Also forks `python -c CODE` and `python SCRIPT`."""

    def forks(self, args):
        return True


def install():
    """So that the children which pql_hydra starts, such as a sweep's jobs, are forked too."""
    subprocess.Popen = Popen


def _server_address():
    global _address
    with _starting:
        if _address is None:
            folder = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
            address = os.path.join(folder.name, "socket")
            server = Popen(
                [PYTHON, "-c", SERVE, address],
                cwd=TESTS.parent,
                env={**os.environ, "PYTHONPATH": str(TESTS)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            assert server.stdout.readline(), "The fork server did not start."
            atexit.register(folder.cleanup)
            atexit.register(server.stdin.close)
            _address = address
    return _address


def serve(address):
    """Ends when its standard input closes."""
    global _address
    _address = address
    _preload()
    gc.freeze()
    gc.set_threshold(50_000)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection = Connection(listener.accept()[0].detach())
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _run(_become_child(connection))
            return
        connection.close()


def _preload():
    """Not MuJoCo or W&B, which read the environment and take over the output when imported."""
    importlib.import_module("pql_hydra.training.loop")
    composer = importlib.import_module("pql_hydra.config.composer").Composer()
    composer.request(["task=Pendulum", "logger=none", "preset=cpu"])  # which parses the files
    assert not {"mujoco", "wandb"} & sys.modules.keys()


def _become_child(connection):
    """Returns its arguments in a new process. This one stays, to report that one's status."""
    global imported_first
    request, numbers = connection.recv()
    received = [reduction.recv_handle(connection) for _ in numbers]
    if pid := os.fork():
        for file in received:
            os.close(file)
        status = os.waitpid(pid, 0)[1]
        try:
            connection.send(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else status >> 8)
        finally:
            os._exit(0)

    if request["new_session"]:
        os.setsid()
    connection.send(os.getpid())
    connection.close()
    _renumber(received, numbers)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    imported_first = request["imported_first"]
    sys.modules.update({name: ModuleType(name) for name in imported_first})
    install()
    return request["arguments"]


def _renumber(files, numbers):
    out_of_the_way = [fcntl.fcntl(file, fcntl.F_DUPFD, max(numbers) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(out_of_the_way, numbers):
        os.dup2(file, number)
        os.close(file)


def _run(arguments):
    """As `python ARGUMENTS` would."""
    first = os.getcwd() if arguments[0] in ("-m", "-c") else os.path.dirname(arguments[0])
    given = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sys.path[:1] = [os.path.abspath(first), *given]
    importlib.invalidate_caches()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], vars(sys.modules["__main__"]))
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
