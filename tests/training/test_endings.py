import json
import resource
import signal
import threading
import traceback
from pathlib import Path

import pytest
from support.runs import (
    ROOT,
    command,
    finish,
    has_learned,
    latest,
    program,
    resume,
    rows,
    small,
    start,
    summary,
    train,
    wait_for,
)
from support.toys import toy

from pql_hydra import TrainingError
from pql_hydra.storage.checkpoint import read_checkpoint
from pql_hydra.training.timers import Every

FAULTY = "algo.target=support.toys:FaultyAlgorithm"


def test_a_finished_run_has_every_file_and_metric(capsys):
    folder = train("run", "max_steps=2400", "eval.every_seconds=0.5", "log_every_seconds=0.02")
    ending, logged = summary(folder), {key for row in rows(folder) for key in row}
    assert (ending["status"], ending["env_steps"], ending["policy_updates"]) == (
        "finished",
        2400,
        296,
    )
    assert ending["eval_return"] == rows(folder)[-1]["eval/return"]
    best = max(row["eval/return"] for row in rows(folder) if "eval/return" in row)
    assert read_checkpoint("run/checkpoints/best.pt")["progress"]["best_return"] == best
    assert {
        "train/return",
        "value/loss",
        "value/q_mean",
        "policy/loss",
        "policy/alpha",
        "policy/lag",
    } <= logged
    assert {
        "policy/action_saturation",
        "sim/bad_worlds",
        "time/actor_share",
        "time/replay_share",
    } <= logged
    assert len(json.loads((folder / "topology.json").read_text())["roles"]) == 4
    assert "torch" in json.loads((folder / "run.json").read_text())["starts"][0]["versions"]
    out = capsys.readouterr().out
    assert all(
        word in out for word in ("simulator", "preset", "samples per transition", "steps/s", "left")
    )
    assert "\r" not in out


def test_reward_scale_changes_learning_but_not_replay_or_reported_returns():
    keys = "task.reward_scale=0.01", "algo.n_step=1", "algo.gamma=0", "checkpoint.replay=true"
    train("run", *toy("Constant"), *keys)
    assert rows("run")[-1]["train/return"] == summary("run")["eval_return"] == 5
    assert rows("run")[-1]["value/target_mean"] == pytest.approx(0.01)
    assert latest("run")["engine"]["replay"]["rows"][:, 2].unique().tolist() == [1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_and_the_run_resumes(number):
    process = start("train", *small("max_steps=1e9", "log_every_seconds=0.1", "hydra.run.dir=run"))
    wait_for(lambda: has_learned("run"), process)
    assert "in use by another process" in command("train", "resume=run", status=2)[1]
    process.send_signal(number)
    out, err = finish(process, 128 + number)
    ending = summary("run")
    assert (ending["status"], ending["signal"]) == ("interrupted", number.name)
    assert latest("run")["engine"]["counters"]["env_steps"] == ending["env_steps"]
    assert "resume=" in out and "Traceback" not in err
    assert summary(resume("run", f"max_steps={ending['env_steps'] + 8}"))["status"] == "finished"


def test_a_signal_lets_the_tick_under_way_finish_and_restores_the_handlers():
    handler = signal.getsignal(signal.SIGUSR2)
    with pytest.raises(KeyboardInterrupt):
        train("run", *toy("Faulty", "task.kwargs.how=SIGUSR2"))
    assert latest("run")["engine"]["counters"]["env_steps"] == 80
    assert signal.getsignal(signal.SIGUSR2) is handler


@pytest.mark.parametrize(
    ("keys", "who"),
    [
        (toy("Faulty"), "actor"),
        (["algo=sac", FAULTY, "++algo.name=value_raises"], "value learner"),
        (["algo=sac", FAULTY, "++algo.name=policy_raises"], "policy learner"),
    ],
)
def test_a_crash_in_any_role_ends_the_run_with_its_traceback(keys, who):
    others = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError, match=f"the {who} broke") as error:
        train("run", *keys)
    assert "toys.py" in traceback.format_tb(error.tb)[-1]
    assert summary("run")["status"] == "failed" and who in summary("run")["error"]
    assert "toys.py" in Path("run/train.log").read_text()
    assert not [
        thread for thread in set(threading.enumerate()) - others if "learner" in thread.name
    ]


def test_a_crash_gives_a_traceback_and_a_failing_status():
    assert (
        "ZeroDivisionError: the actor broke"
        in command("train", *small(*toy("Faulty")), status=1)[1]
    )


@pytest.mark.parametrize("fault", ["value_nan", "policy_nan"])
def test_a_non_finite_loss_names_the_last_good_checkpoint_and_keeps_it(fault):
    with pytest.raises(TrainingError, match=r"not finite.*latest\.pt"):
        train("run", "algo=sac", FAULTY, f"++algo.name={fault}", "checkpoint.every_seconds=0")
    saved = latest("run")
    assert saved["engine"]["counters"]["value_updates"] > 0
    assert all(value.isfinite().all() for value in saved["agent"].values())
    assert summary("run")["status"] == "failed"


def test_a_full_disk_keeps_the_previous_checkpoint(caplog, monkeypatch):
    """A file size limit makes the real writes fail part way, as a full disk does."""
    monkeypatch.setattr("pql_hydra.training.checkpoints.PATIENCE", 0)
    path = train("run") / "checkpoints" / "latest.pt"
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(TrainingError, match=r"Could not write.*last good checkpoint"):
            resume("run", "max_steps=184", "checkpoint.every_seconds=0")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The next save may succeed" in caplog.text
    assert path.read_bytes() == before and len(list(path.parent.iterdir())) == 2
    assert (summary("run")["status"], summary("run")["env_steps"]) == ("failed", 184)


def test_a_failed_evaluation_keeps_what_was_learned():
    with pytest.raises(ZeroDivisionError):
        train("run", *toy("FaultyInEvaluation"))
    assert latest("run")["engine"]["counters"]["env_steps"] == 160


def test_an_infinite_logged_term_is_left_out_and_stops_nothing(caplog):
    train("run", *toy("InfiniteTerm"), "log_every_seconds=0")
    assert not [key for row in rows("run") for key in row if "wait" in key]
    assert caplog.text.count("task/wait is not finite") == 1


def test_a_task_that_mostly_explodes_stops_the_run():
    with pytest.raises(TrainingError, match=r"task\.value_limit=0\.5"):
        train("run", *toy("Constant"), "task.value_limit=0.5")


def test_periods_do_not_drift():
    every = Every(10, now=0)
    assert [now for now in (9, 13, 19, 21, 45, 46) if every.due(now)] == [13, 21, 45]


def test_an_evaluation_longer_than_its_period_leaves_time_to_train():
    every = Every(10, now=0)
    assert every.due(10)
    every.done(35)
    assert [now for now in (36, 39, 41, 42) if every.due(now)] == [41]


def test_kills_at_random_moments_all_resume():
    assert "3 kills" in program(ROOT / "benchmarks" / "kills.py", "--kills=3")
