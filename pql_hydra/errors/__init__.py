"""Errors that are shown as one message, without a traceback."""

from __future__ import annotations

import contextlib
import difflib
import errno
import re
from typing import Iterable, Iterator

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE)
LONGEST_LIST = 400  # characters of names in a message
OUT_OF_MEMORY = re.compile("can't allocate memory|out of memory|bad_alloc")


class InputError(ValueError):
    """The user's input cannot work. Commands exit with status 2."""


class TrainingError(RuntimeError):
    """A run cannot go on, for a known reason. Commands exit with status 1."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence giving the valid names nearest to `name`, or all of them if they are few."""
    by_lower = {option.lower(): option for option in valid}
    near = difflib.get_close_matches(name.lower(), by_lower, n=3, cutoff=0.6)
    if near:
        return f"Did you mean {' or '.join(by_lower[option] for option in near)}?"
    every = ", ".join(sorted(by_lower.values()))
    if len(every) <= LONGEST_LIST:
        return f"Valid names: {every}."
    near = difflib.get_close_matches(name.lower(), by_lower, n=5, cutoff=0)
    return f"The nearest of {len(by_lower)} names: {', '.join(by_lower[x] for x in near)}."


@contextlib.contextmanager
def known_failures() -> Iterator[None]:
    """Turns failures that a traceback would not explain into TrainingError."""
    try:
        yield
    except SystemExit as error:
        raise TrainingError(f"The task or algorithm called sys.exit({error.code!r}).") from error
    except OSError as error:
        if error.errno not in DISK_ERRORS and "No usable temporary" not in str(error):
            raise
        where = f": {error.filename}" if error.filename else ""
        raise TrainingError(f"{error.strerror}{where}.") from error
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not OUT_OF_MEMORY.search(str(error)):
            raise
        raise TrainingError(
            "There is not enough memory. Lower num_envs, eval.episodes, algo.batch_size, "
            "topology.replay_capacity or the hidden layers."
        ) from error
