"""Simulators, disks and pipes that fail under a run."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.runs import (
    command,
    finish,
    has_learned,
    latest,
    needs,
    resume,
    rows,
    small,
    start_program,
    summary,
    train,
    wait_for,
)

from pql_hydra import InputError, TrainingError
from pql_hydra import train as train_command
from pql_hydra.imports import child_environment
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.training import checkpoints, watchdog

gym = needs("gymnasium")
IMPATIENT = (
    "from pql_hydra import train; from pql_hydra.training import watchdog as w;"
    "w.GRACE_SECONDS = w.INTERRUPT_SECONDS = 0.5; train.run_command(train.main)"
)


def odd(habit, *keys):
    task = ["task=gym", "task.id=support.odd_gyms:Odd-v0", f"task.kwargs.habit={habit}"]
    return small(*task, "num_envs=2", "max_steps=1e9", "hydra.run.dir=run", *keys)


def launch(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen(
        [sys.executable, *arguments], env=child_environment(), text=True, **options
    )


def saved_steps():
    return latest("run")["engine"]["counters"]["env_steps"]


@gym
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["exits"], r"called sys\.exit\(0\)"),
        (["exits", "task.vectorize=async"], r"process of environment \d exited \(0\)|has ended"),
        (["dies", "task.vectorize=async"], r"process of environment \d was killed by signal 9"),
        (["hangs", "hang_seconds=1"], "has not answered for hang_seconds=1"),
        (["hangs", "hang_seconds=1", "task.vectorize=async"], "has not answered"),
    ],
)
def test_a_simulator_that_fails_leaves_a_run_that_is_saved_and_resumes(keys, message):
    with pytest.raises(TrainingError, match=message):
        train_command.main(odd(*keys, "checkpoint.replay=true", "eval.episodes=0"))
    assert summary("run")["status"] == "failed" and saved_steps() == 58
    assert summary(resume("run", "max_steps=70"))["value_updates"] > 28


@gym
def test_an_exit_of_the_environment_gives_one_message_and_a_failing_status():
    _, err = command("train", *odd("exits"), status=1)
    assert err.splitlines() == ["error: The task or algorithm called sys.exit(0)."]


@gym
@pytest.mark.parametrize("habit", ["hangs", "hangs_in_c"])
def test_sigterm_ends_a_hung_run_and_saves_it(habit):
    process = start_program("-c", IMPATIENT, *odd(habit, "eval.episodes=0"))
    wait_for(Path("hanging").exists, process)
    process.terminate()
    assert "Traceback" not in finish(process, 143)[1]
    assert summary("run")["status"] == "interrupted" and saved_steps() == 58


@gym
def test_a_hang_in_evaluation_keeps_what_was_learned(monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_SECONDS", 0.05)
    keys = odd("hangs", "task.kwargs.at=9", "hang_seconds=0.5", "max_steps=16")
    with pytest.raises(TrainingError, match="not answered"):
        train_command.main(keys)
    assert saved_steps() == 16


@gym
def test_ctrl_c_in_a_terminal_reaches_every_process_and_the_run_is_saved():
    keys = odd("none", "task.vectorize=async", "log_every_seconds=0.1")
    process = launch("-m", "pql_hydra.train", *keys, start_new_session=True)
    wait_for(lambda: has_learned("run"), process)
    os.killpg(process.pid, signal.SIGINT)
    assert not finish(process, 130)[1] and saved_steps() == summary("run")["env_steps"]


def at_tick(monkeypatch, actions):
    tick = PQLEngine.tick

    def patched(engine, *arguments):
        actions.get(engine.counters.ticks, lambda: None)()
        tick(engine, *arguments)

    monkeypatch.setattr(PQLEngine, "tick", patched)


def test_a_folder_that_is_away_for_a_while_loses_no_row(monkeypatch):
    back = threading.Timer(1, os.rename, ["away", "run"])
    moves = {5: ("run", "away"), 10: ("away", "run"), 15: ("run", "away")}
    actions = {tick: lambda move=move: os.rename(*move) for tick, move in moves.items()}
    at_tick(monkeypatch, {**actions, 19: back.start})  # the second time, past the run's end
    train("run", "log_every_seconds=0", "checkpoint.every_seconds=0")
    assert [row["env_steps"] for row in rows("run")] == list(range(8, 161, 8))
    assert saved_steps() == 160 and Path("run/checkpoints/best.pt").exists()
    assert "Could not write" in Path("run/train.log").read_text()


def test_when_the_folder_stays_away_the_state_is_saved_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "PATIENCE", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    at_tick(monkeypatch, {10: lambda: os.rename("run", "away")})
    with pytest.raises(TrainingError, match=r"newest state is in .*pql_hydra-\w+-latest\.pt"):
        train("run")
    os.rename("away", "run")
    next(tmp_path.glob("*latest.pt")).rename("run/checkpoints/latest.pt")
    assert summary(resume("run"))["env_steps"] == 160


def test_a_disk_that_is_full_at_the_start_gives_one_message():
    """A file size limit makes the real writes fail."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    process = launch("-B", "-m", "pql_hydra.train", *small("hydra.run.dir=run"), preexec_fn=limit)
    lines = finish(process, 1)[1].splitlines()
    (line,) = (x for x in lines if not x.startswith("OMP:"))  # conda's OpenMP has files of its own
    assert line.startswith("error: File too large") and "run.json" in line


@pytest.mark.parametrize("how", ["reader left", "closed"])
def test_a_sweep_finishes_with_no_standard_output(how):
    keys = ["-m", "pql_hydra.train", "-m", *small("hydra.sweep.dir=sweep")]
    reader, writer = os.pipe()
    os.close(reader)
    close = (lambda: os.close(1)) if how == "closed" else None
    process = launch(*keys, stdout=writer, preexec_fn=close)
    os.close(writer)
    assert process.communicate()[1] == "" and process.returncode == 0
    assert summary("sweep/0")["status"] == "finished"


def test_preparing_is_not_training_time(monkeypatch):
    now, ahead = time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: now() + sum(ahead))
    monkeypatch.setattr("pql_hydra.runtime.actor.Actor.prepare", lambda actor: ahead.append(1e4))
    ending = summary(train("run"))
    assert ending["seconds"] < 1e4 < ending["startup_seconds"]


BOMB = [f"task.kwargs.a{i}=" + f"${{task.kwargs.a{i + 1}}}" * 9 for i in range(12)]
ALIASED = ["task.kwargs.e=${task.kwargs.d}", "task.kwargs.d.a12=x"]
ALIASED += [x.replace(".a", ".e.a").replace(".e.a", ".d.a", 1) for x in BOMB]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["algo.actor_hidden=[16384,16384,16384]"], r"algo\.actor_hidden=.*GB"),
        (["algo.critic_hidden=[4096,4096]", "algo.num_critics=64"], r"algo\.num_critics=64.*GB"),
        (["algo.batch_size=1e6", "algo.critic_hidden=[512]"], r"algo\.batch_size=1000000.*GB"),
        (["algo.batch_size=8192", "algo.num_quantiles=1024"], r"algo\.num_quantiles=1024.*GB"),
        (ALIASED, r"task\.kwargs\.d\.a\d+: its"),
        ([*BOMB, "task.kwargs.a12=x"], r"task\.kwargs\.a\d+: its \$\{\.\.\.\} references multiply"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_by_name(keys, message, monkeypatch):
    monkeypatch.setattr("pql_hydra.training.memory.free_memory", lambda device: 4e9)
    with pytest.raises(InputError, match=message):
        train("run", *keys)
    assert not Path("run").exists()


def test_a_cap_on_the_address_space_counts_as_the_machines_memory():
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)

    keys = small("algo.actor_hidden=[8192,8192]")
    process = launch("-m", "pql_hydra.train", *keys, preexec_fn=cap)
    assert "algo.actor_hidden=[8192, 8192]: this needs" in finish(process, 2)[1]
