"""`eval.every_steps`, `eval.metric` and `stop_at`."""

import signal
from pathlib import Path

import pytest
import torch
from support.runs import config_of, differing, latest, needs, resume, rows, summary, train
from support.toys import toy

from pql_hydra import InputError
from pql_hydra.reports.study import find_runs
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.storage.checkpoint import read_checkpoint
from pql_hydra.sweeps.job import RunFolder, final_score
from pql_hydra.training.evaluation_grid import grid_period

QUICK = toy("Constant")


def curve(folder):
    (run,) = find_runs([Path(folder)])
    return run.curve["env_steps"].tolist()


def evaluated(folder):
    return [row["env_steps"] for row in rows(folder) if "eval/return" in row]


@pytest.fixture
def results(monkeypatch):
    """Give it each evaluation's return and error, in turn."""
    script = []

    def evaluate(*_, **__):
        episode_return, error = script.pop(0)
        usual = {"terminated_share": 0.0, "exploded_share": 0.0}
        return {"return_mean": episode_return, "mean_error": error, **usual}

    monkeypatch.setattr("pql_hydra.training.evaluation.evaluate", evaluate)
    return script


@pytest.mark.parametrize("budget", [20, 99, 50_000, 200_000, 327_679, 10**6, 10**9])
def test_a_budget_of_steps_has_at_least_twenty_intervals_and_under_forty(budget):
    period = grid_period(config_of("task=Pendulum", "preset=cpu", f"max_steps={budget}"))
    assert 20 <= budget / period < 40


@pytest.mark.parametrize("keys", [[], ["max_steps=1e6", "eval.every_seconds=9"]])
def test_a_clock_has_no_grid(keys):
    assert grid_period(config_of("task=Pendulum", "preset=cpu", *keys)) is None


def test_algorithms_whose_ticks_differ_have_the_same_points():
    keys = [*QUICK, "max_steps=330", "eval.every_steps=auto"]
    train("tqc", *keys)
    train("odd", *keys, "num_envs=7")
    train("ppo", *keys, "algo=ppo")  # whose tick of 32 spans two points
    assert curve("tqc") == curve("odd") == curve("ppo") == [*range(0, 330, 16), 330]
    assert evaluated("odd")[:4] == [0, 14, 28, 42]  # never a policy that has seen more
    assert evaluated("ppo") == list(range(0, 353, 32))


def test_evaluating_changes_no_weight_and_an_interrupted_run_repeats_no_point(monkeypatch):
    keys, tick = ["checkpoint.replay=true", *toy("Offset")], PQLEngine.tick
    plain = latest(train("plain", *keys))["agent"]

    def interrupting(engine, budget_used):
        tick(engine, budget_used)
        if engine.counters.env_steps in (80, 88):  # on a point, and just after it
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(PQLEngine, "tick", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train("run", *keys, "eval.every_steps=40")
    with pytest.raises(KeyboardInterrupt):
        resume("run")
    assert not differing(plain, latest(resume("run"))["agent"])
    assert curve("run") == evaluated("run") == [0, 40, 80, 120, 160]


def test_refilling_replay_does_not_move_the_points():
    resume(train("run", *QUICK, "eval.every_steps=40", "max_steps=80"), "max_steps=160")
    assert summary("run")["refill_steps"] and curve("run") == [0, 40, 80, 120, 160]


def test_the_clock_fills_a_long_gap_in_a_default_grid_and_the_curve_leaves_that_out(monkeypatch):
    monkeypatch.setattr("pql_hydra.training.evaluation.GAP_IN_GRID", 0)
    monkeypatch.setattr("pql_hydra.training.timers.EVALUATION_SHARE", 1e9)
    train("auto", *QUICK, "eval.every_steps=auto", "max_steps=320")
    train("given", *QUICK, "eval.every_steps=16", "max_steps=320")
    assert curve("auto") == curve("given") == evaluated("given")
    assert set(evaluated("auto")) > set(evaluated("given"))


ERROR = [*toy("Scripted"), "eval.metric=mean_error", "eval.lower_is_better=true"]


def test_the_metric_picks_the_best_and_the_return_decides_a_tie(results, capsys):
    results += [(9.0, 0.5), (1.0, 0.2), (2.0, 0.2), (1.5, 0.2), (8.0, 0.3)]
    run = train("run", *ERROR, "eval.every_steps=40")
    assert read_checkpoint(run / "checkpoints/best.pt")["engine"]["counters"]["env_steps"] == 80
    found = summary(run)
    assert (found["eval_score"], found["best_eval_score"], found["best_eval_return"]) == (
        0.3,
        0.2,
        2,
    )
    assert final_score(RunFolder(run)) == 0.3
    out = capsys.readouterr().out
    assert "mean_error 0.3, best mean_error 0.2" in out and "best.pt has mean_error 0.2" in out

    best = read_checkpoint(run / "checkpoints/best.pt")["agent"]
    results += [(20.0, 0.25)]
    resume(run, "max_steps=200")
    assert not differing(best, read_checkpoint(run / "checkpoints/best.pt")["agent"])


def test_stop_at_follows_the_metric_and_its_direction(results, capsys):
    results += [(0.0, 0.5), (0.0, 0.2), (0.0, 0.1)]
    run = train("run", *ERROR, "eval.every_steps=40", "stop_at=0.2")
    assert (summary(run)["stopped_by"], summary(run)["env_steps"]) == ("stop_at", 40)
    resume(run)
    assert "reached stop_at=0.2. Lower it" in capsys.readouterr().out
    assert summary(resume(run, "stop_at=0.1"))["eval_score"] == 0.1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["eval.metric=final_sucess"], "no such figure.*final_success"),
        (["eval.metric=share_error"], "no such figure"),
        (["eval.metric=success"], "share_success or final_success or mean_success"),
        (["eval.metric=final_success", "eval.episodes=0"], "eval.episodes=0"),
        (["stop_at=1", "eval.episodes=0"], "stop_at waits"),
        (["eval.every_steps=0"], r"eval\.every_steps"),
    ],
)
def test_a_metric_that_would_never_come_is_refused_before_a_folder_is_made(keys, message):
    with pytest.raises(InputError, match=message):
        train("run", *toy("Scripted"), *keys)
    assert not Path("run").exists()


def test_a_real_metric_as_metrics_jsonl_spells_it_leaves_training_as_it_was():
    keys = [*toy("Scripted"), "task.kwargs.succeed=[3,0]"]
    run = train("run", *keys, "eval.metric=eval/final_success")
    assert summary(run)["eval_score"] == 0.5
    plain = latest(train("plain", *keys))["agent"]
    assert all(torch.equal(value, plain[name]) for name, value in latest(run)["agent"].items())


@needs("gymnasium")
def test_a_gymnasium_metric_says_which_key_it_needs():
    keys = ["task=gym", "task.id=support.gym_toys:Counter-v0", "eval.metric=final_is_success"]
    with pytest.raises(InputError, match=r"task\.info_keys"):
        train("run", *keys)
    assert 0 <= summary(train("run", *keys, "task.info_keys=[is_success]"))["eval_score"] <= 1


def test_an_untrained_policy_ends_no_run():
    keys = ["eval.metric=terminated_share", "eval.lower_is_better=true", "stop_at=0.1"]
    assert summary(train("run", *QUICK, *keys, "eval.every_steps=16"))["env_steps"] == 48


def test_an_evaluation_that_lacks_the_metric_says_so_once(results, caplog):
    results += [(1.0, 0.5)] * 3
    run = train("run", *toy("Scripted"), "eval.metric=final_error", "eval.every_steps=80")
    assert caplog.text.count("has no final_error") == 1 and summary(run)["eval_score"] is None
