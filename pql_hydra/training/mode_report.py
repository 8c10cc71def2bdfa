"""The block that `doctor device=cuda` prints for a user to paste into a bug report."""

from __future__ import annotations

import contextlib
import getpass
import platform
import re
import subprocess
from pathlib import Path
from typing import Iterable, Sequence

from pql_hydra.runs.folder import versions
from pql_hydra.training.mode_comparison import Outcome

FENCE = "```"


def machine_lines(device: str) -> list[str]:
    import torch

    lines = [
        _line("versions", ", ".join(f"{name} {version}" for name, version in versions().items())),
        _line("system", f"{platform.system()} {platform.machine()}"),
    ]
    if device == "cpu":
        return lines
    try:
        card = torch.cuda.get_device_properties(torch.device(device))
        name = f"{card.name}, {card.total_memory / 1e9:.0f} GB, sm_{card.major}{card.minor}"
    except Exception as error:
        name = f"unknown ({error})"
    driver = f"{_driver()}, torch built for CUDA {torch.version.cuda}"
    return [*lines, _line("card", name), _line("driver", driver)]


def outcome_lines(overrides: Sequence[str], outcomes: Sequence[Outcome]) -> list[str]:
    trials = [outcome.trial for outcome in outcomes if outcome.trial]
    lines = ["", _line("keys", " ".join(overrides))]
    if trials:
        lines.append(_line("simulator", trials[0].simulator))
    for mode, verdict, _, trial in outcomes:
        lines.append(_line(mode, verdict))
        if trial:
            tick, startup = 1000 * trial.tick_seconds, trial.startup_seconds
            times = f"{tick:,.2f} ms a tick, {startup:.1f} s to start"
            results = f"loss {trial.loss:.4g}, weights moved {trial.weight_change:.4g}"
            lines.append(_line("", f"{times}; {trial.updates} optimiser steps, {results}"))
    warnings = dict.fromkeys(warning for trial in trials for warning in trial.warnings)
    return [*lines, *(_line("warning", warning) for warning in warnings)]


def block(lines: Iterable[str]) -> str:
    text = "\n".join(lines).replace(FENCE, "'''")
    return f"{FENCE}text\n{anonymous(text)}\n{FENCE}"


def anonymous(text: str) -> str:
    """Without folders, or the names of the user and the machine. A file keeps its name."""
    names = {platform.node(): "HOST", platform.node().partition(".")[0]: "HOST"}
    with contextlib.suppress(KeyError, OSError, RuntimeError):  # a container may have no user
        if len(Path.home().parts) > 1:
            text = text.replace(str(Path.home()), "/HOME")  # which may have spaces
        names[getpass.getuser()] = "USER"
    text = re.sub(r"""(?<![\w.])(?:~|[A-Za-z]:)?[/\\](?:[^\s/\\'"]+[/\\])+""", ".../", text)
    for name, stand_in in names.items():
        if name:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, text)
    return text


def _line(name: str, fact: str) -> str:
    return f"{name:<14}{' '.join(fact.split())}"


def _driver() -> str:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=20).split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return "unknown"
