"""Tries each mode in a process of its own, and compares it with the last one that worked."""

from __future__ import annotations

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

from pql_hydra.cli.overrides import key_of
from pql_hydra.imports import child_environment
from pql_hydra.training.modes import EAGER, MODES, Trial, run_trial

TOLERANCE = 0.2  # other kernels round otherwise, and the first updates amplify that
TIME_LIMIT = 1800  # seconds for one trial, which may have to build Warp's kernels


class Outcome(NamedTuple):
    mode: str
    verdict: str
    ok: bool = True
    trial: Trial | None = None  # if it ran to its end


def compare_modes(
    overrides: Sequence[str], on_gpu: bool, run: Callable[[Sequence[str]], Trial]
) -> Iterator[Outcome]:
    """A mode that is not ok is left out of those after it, which it would otherwise fail too.
    Where `overrides` set a mode's key, the mode has that value."""
    given = {key_of(item): item.partition("=")[2] for item in overrides}
    shared = [item for item in overrides if key_of(item) not in EAGER]
    keys, reference = dict(EAGER), None

    def trial_of(mode_keys: dict[str, str]) -> Trial:
        return run([*shared, *(f"{key}={value}" for key, value in mode_keys.items())])

    for mode, change in MODES.items():
        changed = dict(keys)
        if change:
            key, value = change[0], given.get(*change)
            if value.lower() == EAGER[key]:
                yield Outcome(mode, f"skipped: {key}={value}")
                continue
            if mode == "captured" and not on_gpu:
                yield Outcome(mode, "skipped: needs a GPU")
                continue
            changed[key] = value
        trial = trial_of(changed)
        outcome = _judged_alone(mode, trial) or _compared(mode, trial, reference)
        if _should_repeat(outcome, reference):
            # These launch the same kernels. But some, such as Warp's, add in no fixed order.
            assert reference and reference.trial
            if trial_of(keys).digest == reference.trial.digest:
                verdict = f"DIFFERS from {reference.mode}, which gives the same bits twice"
                outcome = Outcome(mode, verdict, False, trial)
        yield outcome
        if outcome.ok:
            keys, reference = changed, outcome


def _judged_alone(mode: str, trial: Trial) -> Outcome | None:
    if trial.error:
        return Outcome(mode, f"FAILED: {trial.error}", False)
    if not math.isfinite(trial.loss + trial.weight_change):
        return Outcome(mode, "FAILED: the loss or the weights are not finite", False, trial)
    if trial.capture_failures:
        return Outcome(mode, f"FELL BACK: {'; '.join(trial.capture_failures)}", False, trial)
    if mode == "compiled" and not trial.compiled:
        return Outcome(mode, "FELL BACK to eager code", False, trial)
    return None


def _compared(mode: str, trial: Trial, reference: Outcome | None) -> Outcome:
    if reference is None or reference.trial is None:
        return Outcome(mode, "ok", True, trial)
    other = reference.trial
    if trial.digest == other.digest:
        return Outcome(mode, f"ok, the same bits as {reference.mode}", True, trial)
    pairs = (trial.loss, other.loss), (trial.weight_change, other.weight_change)
    if trial.updates == other.updates and all(math.isclose(*x, rel_tol=TOLERANCE) for x in pairs):
        return Outcome(mode, f"ok, close to {reference.mode}", True, trial)
    return Outcome(mode, f"DIFFERS from {reference.mode}", False, trial)


def _should_repeat(outcome: Outcome, reference: Outcome | None) -> bool:
    if not (outcome.ok and outcome.trial and reference and reference.trial):
        return False
    return outcome.mode != "compiled" and outcome.trial.digest != reference.trial.digest


def run_in_child(overrides: Sequence[str], config_dir: str | None = None) -> Trial:
    """After an illegal address, every later CUDA call in a process fails. So each has its own."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "trial.json"
        command = [sys.executable, "-m", __name__, str(result), config_dir or "", *overrides]
        try:
            # Its output goes to stderr, so that a simulator's chatter stays out of the report.
            child = subprocess.run(command, env=child_environment(), stdout=2, timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            return Trial(error=f"no result after {TIME_LIMIT} s")
        if result.exists():
            return Trial(**json.loads(result.read_text()))
    if child.returncode < 0:
        return Trial(error=f"the process was ended by signal {-child.returncode}")
    return Trial(error=f"the process ended with status {child.returncode}")


if __name__ == "__main__":
    path, folder, *arguments = sys.argv[1:]
    Path(path).write_text(json.dumps(run_trial(arguments, folder or None)._asdict()))
