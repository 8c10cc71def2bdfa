"""Which jobs start, and where. Their processes are stand-ins, so nothing here trains."""

import json
import shutil
from pathlib import Path

import pytest
from support.fake_jobs import Workers, sweep
from support.runs import needs

from pql_hydra import train as train_command
from pql_hydra.config.yaml_file import read_yaml


@pytest.fixture
def workers(monkeypatch):
    return Workers(monkeypatch)


def as_version_0_1_stored_it(changes=()):
    content = json.loads(Path("sweep/sweep.json").read_text())
    Path("sweep/sweep.json").write_text(json.dumps({**content, "jobs": ["algo=sac", "algo=td3"]}))
    for file in Path("sweep").glob("*/job.json"):
        record = {**json.loads(file.read_text()), "launch": "0bd2", "defaults": "665d"}
        record["values"].update(changes)
        file.write_text(json.dumps(record))


def test_one_more_seed_extends_a_stored_sweep_even_if_that_is_interrupted(workers):
    def interrupt(values):
        if values["algo"]["name"] == "td3":
            raise KeyboardInterrupt
        return {}

    assert sweep("algo=sac,td3") == 0  # whose seed, 0, is not typed
    as_version_0_1_stored_it()
    workers.ending = interrupt
    with pytest.raises(KeyboardInterrupt):
        sweep("algo=sac,td3", "seed=0,1")
    workers.ending = lambda values: {}
    assert train_command.main(["resume=sweep"]) == 0
    assert workers.started == [("0", "sac", 0), ("1", "td3", 0), ("2", "sac", 1), ("3", "td3", 1)]


def test_a_stored_sweep_resumes_in_its_own_folders(workers):
    sweep("algo=sac,td3")
    as_version_0_1_stored_it()
    shutil.rmtree("sweep/0")
    assert train_command.main(["resume=sweep"]) == 0
    assert workers.started[2:] == [("0", "sac", 0)]


def test_a_job_is_not_taken_for_one_that_started_under_another_default(workers):
    sweep("algo=sac")
    as_version_0_1_stored_it({"seed": 7})
    sweep("algo=sac")  # which skips it
    sweep("algo=sac", "seed=0")
    assert workers.started == [("0", "sac", 0), ("1", "sac", 0)]


def test_a_job_whose_folder_is_taken_is_refused_and_resume_keeps_its_meaning(workers, capsys):
    sweep("seed=0", "hydra.sweep.subdir=only")
    assert sweep("seed=5", "hydra.sweep.subdir=only") == 2
    assert "another seed" in capsys.readouterr().err
    assert "seed=5" not in Path("sweep/sweep.json").read_text()


def test_numbers_are_kept_under_a_launcher_that_is_not_ours(workers):
    sweep("seed=1")
    assert sweep("seed=0,1", "hydra/launcher=basic") == 0
    assert [(folder, seed) for folder, _, seed in workers.started] == [("0", 1), ("1", 0)]


def test_a_failure_in_one_batch_does_not_stop_the_next(workers, capsys):
    workers.ending = lambda values: {} if values["seed"] else {"status": "failed", "error": "why"}
    assert sweep("seed=0,1", "hydra.sweeper.max_batch_size=1") == 1
    out, err = capsys.readouterr()
    assert "1 of 2 jobs finished" in out and "error: job 0" in err and "why" in err


@needs("optuna")
def test_a_trial_with_no_return_or_an_explosion_fails_and_the_search_goes_on(workers, capsys):
    row = {"env_steps": 1, "seconds": 1, "train/return": 900.0, "eval/return": 800.0}
    endings = [
        {"eval_return": None},
        {"eval_return": None, "exploded_share": 0.5, "rows": [{**row, "eval/exploded_share": 0.5}]},
        {"eval_return": 800.0, "rows": [{**row, "eval/bad_worlds": 1, "eval/episodes": 8}]},
        {"eval_return": -5.0},
    ]
    workers.ending = lambda values: endings.pop(0)
    assert sweep("hydra/sweeper=search", "hydra.sweeper.n_trials=4") == 1
    assert read_yaml(Path("sweep/optimization_results.yaml"))["best_value"] == -5
    assert capsys.readouterr().err.count("no return to give the search") == 3
