"""python -m pql_hydra lists the commands."""

from __future__ import annotations

from pql_hydra import __version__
from pql_hydra.cli.command import run_command
from pql_hydra.errors import InputError, suggest

COMMANDS = {
    "train": "Train a policy, sweep with -m, or go on with resume=last",
    "compare": "List runs with their status, their result and the keys that differ",
    "report": "Draw learning curves, and tabulate the results",
    "evaluate": "Test a policy, and record a video or demonstrations",
    "play": "Watch and steer a policy in a browser",
    "export": "Write a policy as ONNX, or for Unitree's runner",
    "doctor": "Check this machine, a GPU, or a robot's file",
    "dashboard": "Save a W&B workspace",
    "topology": "Check a schedule of updates",
}


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] in COMMANDS:
        raise InputError(f"Join the two with a dot: python -m pql_hydra.{arguments[0]}")
    if arguments and arguments[0] not in ("-h", "--help", "--version"):
        raise InputError(f"There is no command {arguments[0]}. {suggest(arguments[0], COMMANDS)}")
    print(f"pql_hydra {__version__}. Each command takes --help.\n")
    for name, purpose in COMMANDS.items():
        print(f"  python -m pql_hydra.{name:<10} {purpose}")


if __name__ == "__main__":
    run_command(main)
