"""Runs that releases have made. The fixtures are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.runs import ROOT, latest, needs, resume, rows

from pql_hydra import PPO, TQC, InputError, Student, evaluate_checkpoint
from pql_hydra.config.composer import Composer
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.storage.checkpoint_config import config_in
from pql_hydra.storage.migration import FORMAT_VERSION, upgraded_config

FIXTURES = ROOT / "tests/fixtures"
AGENTS = {"velocity": TQC, "ppo": PPO, "student": Student}
KINDS = ["ppo", *(pytest.param(x, marks=needs("mujoco")) for x in ("velocity", "student"))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_it_predicts_as_it_did_and_resumes_to_what_its_own_release_reached(version, kind):
    """Format 2's are from commit b62bcaf, which kept no robot in a run's folder."""
    run = Path(shutil.copytree(FIXTURES / f"format{version}_{kind}", "run"))
    expected, before = json.loads((run / "expected.json").read_text()), rows(run)
    moved = []
    if version == 2 and kind != "ppo":
        moved = [f"task.kwargs.model={FIXTURES / 'format2_robot.xml'}"]

    actions = AGENTS[kind].load(run).predict(expected["obs"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-6)
    assert np.isfinite(evaluate_checkpoint(run, 2, overrides=moved)["return_mean"])
    resume(run, "max_steps=160", *moved)
    actions = AGENTS[kind].load(run).predict(expected["obs"])
    np.testing.assert_allclose(actions, expected["actions_at_160_steps"], atol=1e-4)
    assert np.abs(actions - expected["actions"]).max() > 1e-3
    assert rows(run)[: len(before)] == before


def from_file(values):
    composer = Composer()
    return composer.request(composer.overrides([], values)).values


def test_a_stored_run_keeps_the_values_that_another_key_brought_with_it():
    """It was given algo.gamma and algo.top_quantiles_to_drop_per_net."""
    run = FIXTURES / "format2_velocity"
    for config in (latest(run)["config"], from_file(read_yaml(run / "config.yaml"))):
        algo = config["algo"]
        assert (algo["horizon_growth_updates"], algo["num_quantiles"]) == (None, 25)


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_a_key_deleted_from_a_copied_config_gets_todays_default(version):
    values = read_yaml(FIXTURES / f"format{version}_velocity/config.yaml")
    del values["hang_seconds"], values["algo"]["horizon_growth_updates"]
    values["task"].update(name="Ant", kwargs={})
    config = from_file(values)
    assert config["hang_seconds"] == 600 and config["algo"]["horizon_growth_updates"]


@pytest.mark.parametrize("name", ["format1", "format2", "format2_ppo", "format2_student"])
def test_a_new_run_can_read_what_it_inherits_without_the_tensors(name):
    run = FIXTURES / name
    assert config_in(run / "checkpoints/latest.pt") == latest(run)["config"]


def test_an_early_gymnasium_run_gets_the_simulators_present_name():
    values = read_yaml(FIXTURES / "format1/config.yaml")
    values["task"].update(name="gym", library="gym", target=None, id="Pendulum-v1")
    assert (values["sim"]["name"], upgraded_config(values)["sim"]["name"]) == ("mujoco", "gym")


def test_a_config_from_a_later_release_is_refused():
    with pytest.raises(InputError, match="needs a newer pql_hydra"):
        from_file({"format_version": FORMAT_VERSION + 1, "seed": 1})


def test_a_fixed_temperature_keeps_the_units_that_it_had():
    """Commit b62bcaf, with algo.alpha=0.2 task.reward_scale=auto. It is resumed twice."""
    run = Path(shutil.copytree(FIXTURES / "format2_fixed_alpha", "run"))
    expected = json.loads((run / "expected.json").read_text())
    resume(resume(run, "max_steps=128"), "max_steps=160")
    actions = TQC.load(run).predict(expected["obs"])
    np.testing.assert_allclose(actions, expected["actions_at_160_steps"], atol=1e-4)
