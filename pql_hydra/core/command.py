"""What every command shares: KEY=VALUE arguments, messages and exit statuses."""

from __future__ import annotations

import logging
import signal
import sys
from typing import Callable, NoReturn, Sequence, TypeVar

from pql_hydra.core.errors import InputError, TrainingError
from pql_hydra.core.settings import Settings

S = TypeVar("S", bound=Settings)
BAD_INPUT, FAILED = 2, 1


def run_command(main: Callable[[list[str]], int | None]) -> NoReturn:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    handler.addFilter(lambda record: record.levelno == logging.WARNING)  # errors are raised too
    logging.getLogger("pql_hydra").addHandler(handler)
    logging.getLogger("pql_hydra").propagate = False
    try:
        status = main(sys.argv[1:])
    except (InputError, TrainingError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt as error:
        status = 128 + getattr(error, "number", signal.SIGINT)
    sys.exit(status)


def parse_arguments(keys: type[S], arguments: Sequence[str], usage: str | None) -> S:
    """Values are taken as typed, so paths need no quoting beyond the shell's."""
    if {"-h", "--help"} & set(arguments):
        print(usage)
        sys.exit(0)
    values = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"Cannot read {argument!r}: write KEY=VALUE. --help lists the keys.")
        values[key] = value
    return keys.parse(values)
