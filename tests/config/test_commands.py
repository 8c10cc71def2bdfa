"""What the commands other than train make of their arguments."""

import importlib

import pytest

from pql_hydra import InputError
from pql_hydra.runs.conditions import changed_task, choices


@pytest.mark.parametrize("command", ["evaluate", "play", "export", "dashboard"])
def test_each_has_help_and_names_a_misspelt_key(command, capsys):
    module = importlib.import_module(f"pql_hydra.{command}")
    with pytest.raises(SystemExit, match="0"):
        module.main(["--help"])
    assert module.__doc__.strip() in capsys.readouterr().out
    if command != "play":  # which hands other keys to the train command's check
        with pytest.raises(InputError, match="Unknown key zzz"):
            module.main(["--zzz=1"])


def test_a_sweep_takes_hydras_ranges_and_paths_as_typed():
    assert choices("seed=range(2)") == ["seed=0", "seed=1"]
    assert choices("checkpoint=run (1),é") == ["checkpoint=run (1)", "checkpoint=é"]
    assert choices("task.kwargs.a=[1,2],3") == ["task.kwargs.a=[1,2]", "task.kwargs.a=3"]


def test_conditions_merge_into_the_saved_task_whose_text_stays_text():
    task = {"kwargs": {"model": "${a}/b.xml", "pose": {"hip.*": 1}, "terms": {"push": None}}}
    changes = ["task.kwargs.pose={knee.*:2}", "task.kwargs.terms.push.every=2"]
    assert changed_task(task, changes)["kwargs"] == {
        "model": "${a}/b.xml",
        "pose": {"hip.*": 1, "knee.*": 2},
        "terms": {"push": {"every": 2}},
    }
    with pytest.raises(InputError, match="Cannot merge"):
        changed_task({"kwargs": {"a": {"b": [1]}}}, ["task.kwargs.a={b:{c:1}}"])
