"""Ctrl-C while a command is still importing."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.runs import ROOT

from pql_hydra.imports import child_environment

pytestmark = pytest.mark.usefixtures("new_interpreters")
COMMANDS = sorted(
    ".".join(path.relative_to(ROOT / "pql_hydra").with_suffix("").parts)
    for path in (ROOT / "pql_hydra").rglob("*.py")
    if "run_command(main" in path.read_text() and path.name not in ("command.py", "__main__.py")
)


def python(*arguments):
    environment = child_environment()
    environment["PYTHONPATH"] = f"{Path.cwd()}:{environment['PYTHONPATH']}"
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=400
    )
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_it_ends_with_130_and_no_traceback(command):
    """A module that presses Ctrl-C stands in for a library that the command imports."""
    for module in ("pydantic", "imageio_ffmpeg"):
        Path(f"{module}.py").write_text(f"import os\nos.kill(os.getpid(), {int(signal.SIGINT)})")
    assert python("-m", f"pql_hydra.{command}") == (130, "", "")


def test_also_when_a_later_import_wraps_it_in_another_error():
    Path("wrapping.py").write_text(
        "import signal\n"
        "try:\n    signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt as error:\n    raise ImportError('half loaded') from error\n"
    )
    keys = "task=Pendulum", "sim.target=wrapping:Simulator", "preset=cpu"
    assert python("-m", "pql_hydra.train", *keys) == (130, "", "")


def test_a_program_that_imports_the_package_keeps_its_handler_and_hook():
    Path("theirs").mkdir()
    Path("theirs/__init__.py").write_text("import pql_hydra")
    Path("theirs/main.py").write_text(
        "import signal, sys\n"
        "assert signal.getsignal(signal.SIGINT) is signal.default_int_handler\n"
        "assert sys.excepthook is sys.__excepthook__\n"
    )
    assert python("-m", "theirs.main") == (0, "", "")
