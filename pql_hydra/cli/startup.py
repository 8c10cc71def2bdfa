"""Ctrl-C while `python -m pql_hydra.COMMAND` is still importing its modules.

This is imported before all else, so it imports only what Python has at hand.
"""

from __future__ import annotations

import os
import signal
import sys

#: Child processes that share the terminal's Ctrl-C, and start through `run_command` too.
WORKERS = ("pql_hydra.sweeps.job_worker", "pql_hydra.viewer.video")


def exit_on_interrupt_if_command() -> None:
    """Does nothing to a program that merely imports the package."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    if frame.f_code.co_name != "_run_module_as_main":  # runpy's function for `python -m`
        return
    module = str(frame.f_locals.get("mod_name"))
    is_command = "pql_hydra" in (module, module.rpartition(".")[0]) or module in WORKERS
    if is_command and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)


def raise_on_interrupt() -> None:
    """Hands Ctrl-C back to Python, once the command is ready to catch it."""
    if signal.getsignal(signal.SIGINT) is _exit:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit(number: int, _frame: object) -> None:
    # Nothing has been written yet. An exception could be swallowed or rewrapped by an import.
    os._exit(128 + number)
