"""`play` on a run that has yet to save a checkpoint."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
from support.runs import needs, train

from pql_hydra import InputError, play

pytestmark = needs("mjviser")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("play") / "run", "max_steps=80")


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setattr("pql_hydra.viewer.browser.serve", serve := mock.Mock())
    return serve


def while_waiting(monkeypatch, *events):
    """One event happens in each sleep, and a sleep beyond them fails."""
    remaining = list(events)
    monkeypatch.setattr(time, "sleep", lambda _: remaining.pop(0)())
    return remaining


def training(finished):
    shutil.copytree(finished, "run", ignore=shutil.ignore_patterns("*.pt", "summary.json"))


def save(finished, name):
    shutil.copy(finished / "checkpoints" / name, "run/checkpoints")


@pytest.mark.parametrize("given", ["run", "run/checkpoints/latest.pt"])
def test_it_waits_for_the_first_checkpoint(finished, shown, monkeypatch, capsys, given):
    training(finished)
    saves = (lambda: save(finished, "best.pt"), lambda: save(finished, "latest.pt"))
    while_waiting(monkeypatch, *saves)
    play.main([f"checkpoint={given}"])
    session = shown.call_args[0][0]
    assert session.policy == "after 80 steps" and session.run_name == f"{Path.cwd().name}/run"
    assert capsys.readouterr().out.count("Waiting") == 1


def test_it_waits_for_a_run_that_has_yet_to_make_its_folder(finished, shown, monkeypatch):
    """The child has only the command line of a training."""
    command = [sys.executable, "-c", "print(flush=True); input()", "pql_hydra.train"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "hydra.run.dir=run"], **pipes) as child:
        child.stdout.readline()
        while_waiting(monkeypatch, lambda: training(finished), lambda: save(finished, "latest.pt"))
        with pytest.raises(InputError, match="no checkpoint"):
            play.main(["checkpoint=rnu"])
        play.main([f"checkpoint={Path('run').absolute()}"])
    shown.assert_called_once()


def test_it_stops_waiting_when_the_run_ends_with_none(finished, monkeypatch):
    training(finished)
    remaining = while_waiting(monkeypatch, lambda: shutil.copy(finished / "summary.json", "run"))
    with pytest.raises(InputError, match="holds no checkpoint"):
        play.main(["checkpoint=run"])
    assert not remaining


@pytest.mark.parametrize("given", ["nothing", "nothing/checkpoints/latest.pt", "cfg", "run/x.pt"])
def test_a_path_that_is_no_run_is_refused_at_once(finished, monkeypatch, given):
    training(finished)
    Path("cfg").mkdir()
    Path("cfg/config.yaml").touch()
    while_waiting(monkeypatch)
    with pytest.raises(InputError, match="no checkpoint"):
        play.main([f"checkpoint={given}"])
