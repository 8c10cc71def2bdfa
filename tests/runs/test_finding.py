"""The list of commands, `compare` and `resume=last`."""

import os
import re
from pathlib import Path

import pytest
from support.fake_jobs import Workers, sweep
from support.runs import ROOT, resume, summary, train
from support.studies import write_run

from pql_hydra import InputError, compare
from pql_hydra.__main__ import main as list_commands


def test_every_command_is_listed(capsys):
    list_commands([])
    files = (ROOT / "pql_hydra").glob("[a-z]*.py")
    commands = {file.stem for file in files if "run_command(" in file.read_text(encoding="utf-8")}
    assert set(re.findall(r"-m pql_hydra\.(\w+)", capsys.readouterr().out)) == commands
    with pytest.raises(InputError, match=r"pql_hydra\.train"):
        list_commands(["train", "task=Ant"])


def test_compare_shows_status_result_and_only_the_keys_that_were_varied(capsys):
    write_run("a", [1, 250.4], 0, {"name": "tqc", "gamma": 0.9, "tau": 0.1})
    write_run("b", [], 1, {"name": "tqc", "gamma": 0.8, "tau": 0.1}, status="failed")
    success = [{"eval/return": 3, "eval/final_success": 0.75}]
    keys = {"task": "Push", "eval": {"metric": "final_success"}, "name": "new\x1b[2J"}
    write_run("c", success, 2, {"name": "ppo", "gamma": 0.9, "epochs": 4}, **keys)
    for age, name in enumerate("cba"):
        for file in Path("sweep", name).iterdir():
            os.utime(file, (1000 - age, 1000 - age))
    compare.main(["sweep"])
    lines = [re.split(r"  +", line) for line in capsys.readouterr().out.splitlines()]
    assert lines[0][-3:] == ["Result", "name", "algo.gamma"]
    assert lines[1] == ["sweep/a", "Ant", "tqc", "0", "finished", "200", "20", "return 250", "0.9"]
    assert lines[2][4:] == ["failed", "0", "0", "none", "0.8"]
    assert lines[3][-3:] == ["final_success 0.75", r"'new\x1b[2J'", "0.9"]


def test_resume_last_takes_the_run_that_trained_most_recently(capsys):
    with pytest.raises(InputError, match="no run under"):
        resume("last")
    train("outputs/b", "max_steps=40")
    train("outputs/a", "max_steps=40")
    resume("outputs/b", "max_steps=48")
    resume("last", "max_steps=800")
    assert "The last run is outputs/b" in capsys.readouterr().out
    assert summary("outputs/b")["env_steps"] >= 800 > summary("outputs/a")["env_steps"]


def test_resume_last_finishes_a_sweep(monkeypatch):
    workers = Workers(monkeypatch)
    monkeypatch.setattr("pql_hydra.sweeps.sweep.OUTPUTS", Path())
    workers.ending = lambda values: {"status": "failed"} if values["seed"] == 0 else {}
    assert sweep("seed=0,1") == 1
    Path("sweep/1/run.json").write_text("{}")
    workers.ending = lambda values: {}
    resume("last")
    assert [seed for _, _, seed in workers.started] == [0, 1, 0]
