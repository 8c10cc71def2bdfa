"""What every command shares: messages and exit statuses."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import signal
import sys
from typing import Any, Callable, Iterator, NoReturn

from pql_hydra.cli.startup import raise_on_interrupt
from pql_hydra.errors import InputError, TrainingError, known_failures

BAD_INPUT, FAILED = 2, 1


class _Output(io.FileIO):
    """A standard stream whose reader may leave. With `expendable`, any failure is passed over.

    Python's own would raise from any `print`, a task's too, and so end the run.
    """

    expendable = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError as error:
            if self.expendable or isinstance(error, BrokenPipeError):
                return len(data)
            self.expendable = True  # so that it fails once, and not again on the way out
            raise


def _guard_output(expendable: bool) -> None:
    # A closed descriptor would go to the next file opened, and what is printed with it.
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdout = _text_stream(1, expendable)
    sys.stderr = _text_stream(2, expendable=True)


def _text_stream(descriptor: int, expendable: bool) -> io.TextIOWrapper:
    raw = _Output(descriptor, "w", closefd=False)
    raw.expendable = expendable
    encoding = getattr(sys.stdout, "encoding", None)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), encoding, errors="backslashreplace", line_buffering=True
    )


def report_ending(error: BaseException) -> int:
    """Prints a known error, and returns the exit status that goes with it."""
    if isinstance(error, KeyboardInterrupt):
        return 128 + getattr(error, "number", signal.SIGINT)
    print(f"error: {error}", file=sys.stderr, flush=True)
    return BAD_INPUT if isinstance(error, InputError) else FAILED


@contextlib.contextmanager
def _interruptions_unwrapped() -> Iterator[None]:
    """Ctrl-C inside an import, such as torch's, can come out as the cause of another error."""
    try:
        yield
    except (ImportError, RuntimeError, SystemError) as error:
        cause = error.__cause__ or error.__context__
        if isinstance(cause, KeyboardInterrupt) and not isinstance(error, TrainingError):
            raise cause from None
        raise


def run_command(main: Callable[[list[str]], int | None], only_logs: bool = False) -> NoReturn:
    """`only_logs` says that the command's results are files, whatever becomes of its output."""
    _guard_output(only_logs)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    handler.addFilter(lambda record: record.levelno == logging.WARNING)  # errors are raised too
    logging.getLogger("pql_hydra").addHandler(handler)
    logging.getLogger("pql_hydra").propagate = False
    try:
        raise_on_interrupt()
        with _interruptions_unwrapped(), known_failures():
            try:
                status: Any = main(sys.argv[1:])
            except SystemExit as error:  # the argument parser's: a task's has been turned by now
                status = error.code
    except (InputError, TrainingError, KeyboardInterrupt) as error:
        status = report_ending(error)
    sys.exit(status)
