"""A change to some joints' gains leaves the other joints' as they were."""

from pathlib import Path

import pytest

from pql_hydra.config.composer import Composer
from pql_hydra.errors import InputError
from pql_hydra.runs.conditions import changed_task
from pql_hydra.runs.resumed_config import resumed_values

SOME_JOINTS = ["task.kwargs.damping.knee=0.3", "task.kwargs.damping={knee:0.3}"]
BOTH = [(".*", 0.5), ("knee", 0.3)]


def damping(composer, typed, values=None):
    request = composer.request(composer.overrides([*typed, "preset=cpu"], values))
    return request.values["task"]["kwargs"]["damping"]


@pytest.mark.parametrize("change", SOME_JOINTS)
def test_in_evaluation(change):
    task = changed_task({"kwargs": {"damping": 0.5}}, [change])
    assert [*task["kwargs"]["damping"].items()] == BOTH


@pytest.mark.parametrize("change", SOME_JOINTS)
def test_over_a_task_file(change):
    Path("cfg/task").mkdir(parents=True)
    Path("cfg/task/Ours.yaml").write_text("defaults: [Velocity, _self_]\nkwargs: {damping: 0.5}")
    assert [*damping(Composer("cfg"), ["task=Ours", change]).items()] == BOTH


@pytest.mark.parametrize("change", SOME_JOINTS)
@pytest.mark.parametrize("before", [0.5, {".*": 0.5}])
def test_from_another_run(change, before, monkeypatch):
    """The run's config is a fake."""
    saved = {"task": {"name": "Velocity", "kwargs": {"damping": before}}, "sim": {}}
    monkeypatch.setattr("pql_hydra.config.inheritance.config_in", lambda path: saved)
    assert [*damping(Composer(), ["init_from=run", change]).items()] == BOTH
    assert damping(Composer(), ["init_from=run", "task.kwargs.damping=2"]) == 2


def test_in_a_sweep():
    composer, values = Composer(), {"task": {"name": "Velocity", "kwargs": {"damping": 0.5}}}
    typed = ["task.kwargs.damping={knee:0.3},{knee:0.4}", "preset=cpu"]
    overrides = composer.overrides(typed, values)
    first, _ = composer.loader.jobs(overrides, composer.loader.sweep_config(overrides))
    assert [*composer.request(first).values["task"]["kwargs"]["damping"].items()] == BOTH


def test_a_resume_may_repeat_a_table_but_not_change_it():
    composer, saved = Composer(), {"task": {"kwargs": {"pose": {"hip.*": 0.5, "knee": -1}}}}

    def resume(pose):
        typed = ["resume=run", f"task.kwargs.pose={pose}"]
        return resumed_values(saved, composer.request(composer.overrides(typed)))

    assert resume("{hip.*:0.5,knee:-1}")["task"]["kwargs"]["pose"] == {"hip.*": 0.5, "knee": -1}
    with pytest.raises(InputError, match=r"pose\.knee=-2 cannot apply.*the run has -1"):
        resume("{hip.*:0.5,knee:-2}")
