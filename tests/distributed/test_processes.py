"""One run on several real processes, over gloo. NCCL has never run."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.ranks import Ranks
from support.runs import (
    ROOT,
    charged_steps,
    config_of,
    differing,
    has_learned,
    latest,
    resume,
    rows,
    small,
    start_program,
    summary,
    train,
    wait_for,
)
from support.toys import toy

from pql_hydra import InputError, make_env
from pql_hydra import train as train_command
from pql_hydra.distributed.place import Place
from pql_hydra.distributed.saved_state import joined, state_for
from pql_hydra.distributed.share import share_of
from pql_hydra.imports import child_environment
from pql_hydra.runtime.hardware import core_count

ENDLESS = ["max_steps=1e9", "log_every_seconds=0.02", "checkpoint.replay=true"]


def together(size, folder, *keys):
    return Ranks(size, *small(*keys, f"hydra.run.dir={folder}"))


def test_an_update_and_the_statistics_equal_one_processes_on_the_joined_batch():
    code = "from support.joined_update import main; main()"
    ranks = Ranks(2, launch=lambda **environment: start_program("-c", code, **environment))
    for out, _ in ranks.finish():
        assert out.split() == ["sac", "td3", "tqc", "ppo", "distill", "statistics"]


@pytest.mark.parametrize("keys", [["algo=tqc"], ["algo=ppo", "algo.memory=lstm"]], ids=" ".join)
def test_weights_stay_identical_and_a_resume_is_exact(keys):
    keys = [*keys, "checkpoint.replay=true", "log_every_seconds=0", "num_envs=9", "max_steps=180"]
    (leader, _), other = together(2, "whole", *keys).finish()
    assert "2, which share the totals" in leader and other[0] == ""
    assert summary("whole")["env_steps"] == 180 and summary("whole")["policy_updates"] > 0
    assert {row["processes/repairs"] for row in rows("whole")} == {0}
    # TQC: two for each value update, one for the policy's, and one for the statistics.
    assert rows("whole")[-1]["processes/collectives_per_tick"] == (6 if "algo=tqc" in keys else 14)
    engine = latest("whole")["engine"]
    first, second = engine["worlds"]["obs"], engine["others"][0]["worlds"]["obs"]
    assert (len(first), len(second)) == (5, 4) and not torch.equal(first[:4], second)
    together(2, "halves", *keys[:-1], "max_steps=108").finish()
    Ranks(2, "resume=halves", "max_steps=180").finish()
    assert not differing(latest("whole")["agent"], latest("halves")["agent"])


def test_a_run_moves_between_any_numbers_of_processes_and_counts_all_their_steps():
    train("run", *toy("Constant"), "checkpoint.replay=true", "max_steps=80", "sim.threads=7")
    (_, warning), *_ = Ranks(3, "resume=run", "max_steps=160").finish()
    assert "now has 3, so replay is refilled" in warning and charged_steps("run") == 160
    saved = latest("run")
    assert saved["config"]["sim"]["threads"] == max(1, core_count() // 3)
    assert saved["agent"]["normalizer.count"] == summary("run")["env_steps"]
    assert rows("run")[-1]["replay/size"] == saved["engine"]["replay_size"] > 80
    assert charged_steps(resume("run", "max_steps=240")) == 240


def test_weights_that_drift_are_put_right():
    keys = ["algo=sac", "algo.target=support.toys:Drifting", "log_every_seconds=0"]
    together(2, "run", *keys).finish()
    assert [row["processes/repairs"] for row in rows("run")][-2:] == [1, 1]


def test_a_signal_to_the_other_process_ends_both_with_everything_saved():
    ranks = together(2, "run", *ENDLESS)
    wait_for(lambda: has_learned("run"), ranks.processes[0])
    ranks.processes[1].send_signal(signal.SIGTERM)
    ranks.finish(128 + signal.SIGTERM, 0)
    engine = latest("run")["engine"]
    assert summary("run")["signal"] == "SIGTERM" and "replay" in engine["others"][0]
    assert engine["counters"]["env_steps"] == summary("run")["env_steps"]


@pytest.mark.parametrize(("victim", "algo"), [(1, "tqc"), (1, "ppo"), (0, "tqc")])
def test_a_killed_process_ends_the_run_with_a_message_and_it_resumes(victim, algo):
    ranks = together(2, "run", f"algo={algo}", *ENDLESS)
    wait_for(lambda: has_learned("run"), ranks.processes[0])
    ranks.processes[victim].kill()
    outputs = ranks.finish(*(-signal.SIGKILL if rank == victim else 1 for rank in range(2)))
    errors = outputs[1 - victim][1]
    assert "error: Another of this run's processes" in errors and "Traceback" not in errors
    counters = latest("run")["engine"]["counters"]
    if victim:
        assert summary("run")["status"] == "failed" and counters["value_updates"] > 0
    resume("run", f"max_steps={counters['env_steps'] + 64}")
    assert summary("run")["value_updates"] > counters["value_updates"]


def test_bad_input_is_reported_once_and_ends_all():
    (_, leader), (_, other) = together(2, "run", "num_envs=1").finish(2, 0)
    assert "num_envs=1 is the total of all 2 processes" in leader and "error" not in other
    assert not Path("run").exists()


def test_a_sweep_is_refused(monkeypatch):
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(InputError, match="torchrun starts one run"):
        train_command.main(["-m", "seed=0,1"])


def test_the_shares_add_up_to_the_totals():
    config = config_of(*small("algo.batch_size=17", "topology.replay_capacity=96"))
    shares = [share_of(config, Place(rank, 3, rank, 3)) for rank in range(3)]
    assert [x.num_envs for x in shares] == [3, 3, 2]
    assert [x.algo["batch_size"] for x in shares] == [6, 6, 5]
    assert [x.topology.replay_capacity for x in shares] == [36, 36, 24]
    assert len({x.seed for x in shares}) == 3 and [x.eval.episodes for x in shares] == [2, 0, 0]


def test_each_process_takes_the_gpu_of_its_local_rank():
    assert Place(5, 8, 1, 4).own_device("cuda:0") == "cuda:1"
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        Place(0, 2, 0, 2).own_device("cuda:1")


def test_each_environment_keeps_its_terrain_level_on_another_number_of_processes():
    def part(*levels):
        lasting = {"level": torch.tensor(levels), "isaacs": list(levels), f"only {levels}": 0.5}
        return {"bad_worlds": 0, "lasting": lasting}

    def levels(state, size):
        parts = [state_for(state, Place(rank, size), 5)["lasting"] for rank in range(size)]
        assert all(x["level"].tolist() == x["isaacs"] for x in parts)
        return [x["isaacs"] for x in parts]

    state = joined(part(1, 2, 3), [part(4, 5)], 2)
    assert levels(state, 1) == [[1, 2, 3, 4, 5]] and levels(state, 3) == [[1, 2], [3, 4], [5]]
    assert levels(joined(part(1, 2, 3), [], 2), 2) == [[1, 2, 3], [1, 2]]


def test_torchrun_itself_and_a_signal_that_it_does_not_pass_on():
    """In a network of its own, as torchrun's store listens on every address."""
    alone = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs a network namespace")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    keys = small("algo=td3", *ENDLESS, "hydra.run.dir=run")
    command = [*alone, *torchrun, "-m", "pql_hydra.train", *keys]
    agent = subprocess.Popen(command, env=child_environment(), stdout=subprocess.PIPE)
    try:
        wait_for(lambda: has_learned("run"), agent)
        agent.send_signal(signal.SIGUSR1)
        agent.communicate(timeout=400)  # which waits for the workers too
    finally:
        agent.terminate()
    assert summary("run")["status"] == "interrupted" and latest("run")["engine"]["others"]


def test_the_others_wait_through_an_evaluation_that_outlasts_their_patience():
    code = "import pql_hydra.distributed.team as t, pql_hydra.train as x, sys; "
    code += "t.SHORTEST_WAIT = 0; x.main(sys.argv[1:])"
    keys = small(*toy("SlowToEvaluate"), "hang_seconds=1", "hydra.run.dir=run")
    Ranks(2, launch=lambda **environment: start_program("-c", code, *keys, **environment)).finish()
    assert latest("run")["engine"]["others"]


def test_a_task_counts_the_steps_of_all_processes_also_after_a_resume():
    env = make_env("Pendulum", 2)
    env.run_info.other_envs = 3
    env.load_lasting_state({}, 20)
    env.reset(0)
    env.step(torch.zeros(2, 1))
    assert env.run_info.steps == 55


def test_the_slurm_script_starts_torchrun_and_resumes_when_requeued():
    """With an `srun` that only prints. No real Slurm has run it."""

    def launched(*keys, restarts=0):
        job = {
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NUM_NODES": "2",
            "SLURM_RESTART_COUNT": str(restarts),
        }
        env = child_environment(PATH=f"{Path.cwd()}:{os.environ['PATH']}", **job)
        words = subprocess.check_output(
            [ROOT / "launchers/slurm_torchrun.sh", *keys], env=env, text=True
        ).splitlines()
        assert "--nnodes=2" in words
        return words[words.index("pql_hydra.train") + 1 :]

    Path("srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    Path("srun").chmod(0o755)
    assert launched("name=a b", restarts=1) == ["hydra.run.dir=outputs/slurm-7", "name=a b"]
    train("outputs/slurm-7", "max_steps=8")
    assert launched("name=a b", restarts=1) == ["resume=outputs/slurm-7"]
    assert launched("resume=old", restarts=1) == ["resume=old"]
