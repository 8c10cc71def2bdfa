"""What a run prints."""

import io
import re
import shlex

import pytest
from support.runs import train

from pql_hydra.runtime import compiler
from pql_hydra.training import evaluation


@pytest.fixture
def returns(monkeypatch):
    """What evaluations give in turn, and then the last of them again."""
    planned = []

    def result(*args, **kwargs):
        value = planned.pop(0) if len(planned) > 1 else planned[0]
        return {"return_mean": value, "exploded_share": 0.0, "terminated_share": 0.0}

    monkeypatch.setattr(evaluation, "evaluate", result)
    return planned


def test_a_line_has_an_evaluation_only_if_it_is_new_and_always_the_best(
    returns, monkeypatch, capsys
):
    returns += [-1.25, -300.0]
    dues = iter([False, True])
    monkeypatch.setattr(evaluation.EvaluationTimer, "due", lambda *_: next(dues, False))
    train("run", "log_every_seconds=0", "task=Cartpole", "max_steps=400")
    lines = [line for line in capsys.readouterr().out.splitlines() if " steps, " in line]
    fresh = [re.findall(r"(?<!best )eval (\S+),", line) for line in lines]
    assert fresh[:3] == [[], ["-1.25"], []] and fresh[-1] == ["-300"] and not any(fresh[3:-1])
    assert all("best eval -1.25," in line for line in lines[1:])
    assert re.search(r"length \d", lines[-1])


@pytest.mark.parametrize(("last", "better"), [(1.0, "best.pt"), (9.0, "latest.pt")])
def test_the_end_gives_a_command_for_the_better_checkpoint(last, better, returns, capsys):
    returns += [5.0, last]
    train("'my run'", "eval.every_seconds=1e-9", "max_steps=16")
    out = capsys.readouterr().out
    *command, key = shlex.split(out.splitlines()[-1])
    assert command == ["Next:", "python", "-m", "pql_hydra.play"]
    assert key.endswith(f"my run/checkpoints/{better}")
    assert ("best.pt has 5.0" in out) == (better == "best.pt")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("screen", [io.StringIO, Terminal])
def test_compiling_shows_its_stages_and_an_evaluation_stays_in_view(screen, monkeypatch):
    monkeypatch.setattr(compiler.Fastest, "prepare", lambda *_: None)
    monkeypatch.setattr(compiler.Compiled, "__init__", lambda x, f, *_, **__: setattr(x, "f", f))
    monkeypatch.setattr(compiler.Compiled, "__call__", lambda x, *args: x.f(*args))
    monkeypatch.delattr(compiler.Compiled, "again")
    monkeypatch.setattr("sys.stdout", out := screen())
    train("run", "compile=true")
    stages = re.findall(r"ompiling: ([a-z ]+) \((\d) of 4\)", out.getvalue())
    assert [number for _, number in stages] == list("1234") and stages[1][0] == "value learner"
    assert ("Evaluation: " in out.getvalue()) == (screen is Terminal)
