"""A stored run keeps the task that it was trained on."""

import pytest
from support.robots import HEXAPOD, velocity
from support.runs import ROOT, latest, needs

from pql_hydra import Velocity
from pql_hydra.config.inheritance import with_inherited
from pql_hydra.tasks.revision import LATEST, revision

OLD_RUN = ROOT / "tests/fixtures/format2_velocity"


class OwnArguments(Velocity):
    """It passes on no key that it does not know."""

    @classmethod
    def build_scene(cls, model, feet):
        cls.scene_revision = revision()
        return Velocity.build_scene(model=model, feet=feet)

    def __init__(self, physics, model, feet):
        super().__init__(physics, model=model, feet=feet)


def test_a_run_of_the_first_release_has_revision_1():
    assert latest(OLD_RUN)["config"]["task"]["revision"] == 1


@pytest.mark.parametrize("source", ["init_from", "algo.teacher"])
@pytest.mark.parametrize(
    ("typed", "inherited"),
    [([], 1), (["task=Velocity"], 1), (["task=Ant"], None), (["task.revision=2"], None)],
)
def test_a_new_run_inherits_it_with_the_task(source, typed, inherited):
    assert with_inherited({}, [f"{source}={OLD_RUN}", *typed]).get("task.revision") == inherited


@needs("mujoco")
@pytest.mark.parametrize(("keys", "number"), [([], LATEST), (["task.revision=1"], 1)])
def test_it_reaches_through_a_subclass(keys, number):
    task = velocity(*HEXAPOD, f"task.target={__name__}:OwnArguments", *keys, count=1).task
    assert (task.revision, task.scene_revision, revision()) == (number, number, LATEST)
