"""Keys that only some algorithms have, and searches over seeds. The jobs are stand-ins."""

import json
from pathlib import Path

import pytest
from support.fake_jobs import Workers, sweep
from support.runs import needs

from pql_hydra import InputError
from pql_hydra.config.composer import Composer
from pql_hydra.config.inheritance import read_config_file
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.sweeps.ledger import missing_jobs

RESULT = Path("sweep/optimization_results.yaml")


@pytest.fixture
def workers(monkeypatch):
    return Workers(monkeypatch)


def started(*keys):
    values = [json.loads(x.read_text())["values"] for x in sorted(Path("sweep").glob("*/job.json"))]
    return [(x["algo"]["name"], *(x[group].get(key) for group, key in keys)) for x in values]


def test_a_key_applies_to_the_algorithms_that_have_it_and_repeats_no_other(workers, capsys):
    keys = ["algo=ppo,sac,tqc", "algo.num_quantiles=4,16", "topology.replay_capacity=5000"]
    assert sweep(*keys) == 0
    assert started(("algo", "num_quantiles"), ("topology", "replay_capacity")) == [
        ("ppo", None, None),
        ("sac", None, 5000),
        ("tqc", 4, 5000),
        ("tqc", 16, 5000),
    ]
    assert "4 of 4 jobs finished" in capsys.readouterr().out and not missing_jobs(Path("sweep"))
    assert sweep(*keys) == 0 and len(workers.started) == 4


@pytest.mark.parametrize("keys", [["algo=ppo,sac", "algo.num_quantiles=4"], ["algo.tua=0.1,0.2"]])
def test_a_key_that_none_has_is_still_refused(workers, keys):
    with pytest.raises(InputError, match="Unknown key algo"):
        sweep(*keys)
    assert not workers.started


@needs("optuna")
def test_a_search_averages_seeds_follows_the_direction_and_gives_a_config(workers, capsys):
    def error(values):  # seed 1 alone would choose the other way
        tau = values["algo"]["tau"]
        return {"eval_score": 3 * tau if values["seed"] == 0 else 1 - tau}

    workers.ending = error
    keys = ["hydra/sweeper=search", "hydra.sweeper.n_trials=3", "seed=0,1", "max_steps=999"]
    keys += ["eval.metric=length_mean", "eval.lower_is_better=true", "algo.actor_hidden=[8,8]"]
    assert sweep(*keys) == 0
    assert [seed for _, _, seed in workers.started] == [0, 1] * 3
    lowest = min(tau for _, tau in started(("algo", "tau")))
    assert read_yaml(RESULT)["best_value"] == pytest.approx(0.5 + lowest)
    assert f"--config {RESULT.resolve()}" in capsys.readouterr().out

    composer = Composer()
    values = composer.request(composer.overrides([], read_config_file(RESULT))).values
    assert (values["algo"]["tau"], values["algo"]["actor_hidden"]) == (lowest, [8, 8])
    assert (values["task"]["name"], values["max_steps"]) == ("Pendulum", 999)


@needs("optuna")
def test_one_failed_seed_fails_its_trial(workers):
    scores = [9.0, None, 1.0, 2.0]
    workers.ending = lambda values: {"eval_return": scores.pop(0)}
    assert sweep("hydra/sweeper=search", "hydra.sweeper.n_trials=2", "seed=0,1") == 1
    assert read_yaml(RESULT)["best_value"] == 1.5


def test_the_result_of_an_earlier_release_is_a_config_too():
    Path("old.yaml").write_text("name: optuna\nbest_params:\n  algo.tau: 0.02\nbest_value: -3\n")
    assert read_config_file(Path("old.yaml")) == {"algo.tau": 0.02}
