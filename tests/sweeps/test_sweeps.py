import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from support.runs import (
    ROOT,
    command,
    differing,
    finish,
    has_learned,
    latest,
    needs,
    rows,
    small,
    start,
    summary,
    wait_for,
)
from support.wandb_files import wandb_runs

from pql_hydra import InputError
from pql_hydra import train as train_command
from pql_hydra.config.composer import Composer
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.sweeps.job import Job
from pql_hydra.sweeps.slots import slot_environments

SIDE_BY_SIDE = "hydra.launcher.slots=[cpu,cpu]"


def test_six_jobs_get_six_wandb_runs_in_one_group_though_one_raises():
    Path("mine/task").mkdir(parents=True)
    # Job 3 raises at its tenth step.
    Path("mine/task/Risky.yaml").write_text(
        "name: Risky\ntarget: support.toys:Faulty\n"
        "kwargs:\n  at: ${oc.decode:${oc.env:AT${hydra:job.num},999}}\n"
    )
    keys = small("task=Risky", "algo=sac,td3,tqc", "seed=0,1", "logger=wandb")
    out, err = command(
        "train",
        "-m",
        "--config-dir=mine",
        *keys,
        SIDE_BY_SIDE,
        "hydra.sweep.dir=my sweep",
        status=1,
        AT3="10",
    )
    assert "5 of 6 jobs finished" in out and "error: job 3" in err and "the actor broke" in err
    runs = [wandb_runs(f"my sweep/{job}")[0] for job in range(6)]
    assert len({run.id for run in runs}) == 6 and {run.group for run in runs} == {"my sweep"}
    chosen = [(run.config["algo"]["name"], run.config["seed"]) for run in runs]
    assert chosen == [(algo, seed) for algo in ("sac", "td3", "tqc") for seed in (0, 1)]
    assert [run.exit_code for run in runs] == [0, 0, 0, 1, 0, 0]
    assert all(
        run.config["device"] == "cpu" and isinstance(run.config["algo"]["tau"], float)
        for run in runs
    )

    alone = Path("alone")
    train_command.main(["--config=my sweep/2/config.yaml", "logger=none", f"hydra.run.dir={alone}"])
    assert not differing(latest(alone)["agent"], latest("my sweep/2")["agent"])


def test_an_interrupted_sweep_finishes_only_what_is_missing():
    keys = small("max_steps=160,1600,168", "log_every_seconds=0.1", "hydra.sweep.dir=sweep")
    process = start("train", "-m", *keys)
    wait_for(lambda: has_learned("sweep/1"), process)
    process.send_signal(signal.SIGINT)
    assert "resume=" in finish(process, 130)[0]
    assert (
        summary("sweep/1")["status"] == "interrupted" and not Path("sweep/2/config.yaml").exists()
    )

    assert "3 of 3 jobs finished" in command("train", "resume=sweep")[0]
    starts = [
        len(json.loads(Path(f"sweep/{job}/run.json").read_text())["starts"]) for job in range(3)
    ]
    assert starts == [1, 2, 1]


def test_a_format_1_job_is_known_by_its_overrides_as_the_defaults_have_changed():
    folder = Path(shutil.copytree(ROOT / "tests/fixtures/format1_td3", "0"))
    old = read_yaml(folder / "config.yaml")
    (folder / "job.json").write_text(json.dumps({"overrides": ["seed=0"], "values": old}))
    values = Composer().request([]).values
    with pytest.raises(InputError, match="another seed"):
        Job(folder, {"defaults": "new", "overrides": ["seed=1"], "values": values}, {}).start()
    job = Job(folder, {"defaults": "new", "overrides": ["seed=0"], "values": values}, {})
    job.start()
    assert job.result() == summary(folder)["eval_return"]


@pytest.mark.parametrize(("gpus", "visible"), [("0", ""), ("0.5", None)])
def test_a_ray_job_that_asks_for_no_gpu_sees_none(gpus, visible, monkeypatch):
    """Ray itself is not started."""
    launcher = read_yaml(ROOT / "cfg/hydra/launcher/ray_local.yaml")
    assert "num_gpus" in launcher["hydra"]["job"]["env_set"]["PQL_HYDRA_GPUS"]
    seen = []

    def start_job(job, **environment):
        seen.append(job.environment.get("CUDA_VISIBLE_DEVICES"))

    monkeypatch.setattr(Job, "start", start_job)
    monkeypatch.setattr(Job, "result", lambda job: 0.0)
    train_command.main(["-m", "seed=0", f"+hydra.job.env_set.PQL_HYDRA_GPUS='{gpus}'"])
    assert seen == [visible]


def test_a_sweep_with_no_valid_job_launches_nothing():
    with pytest.raises(InputError, match=r"algo\.gamma=1\.5"):
        train_command.main(["-m", *small("seed=0,1"), "algo.gamma=1.5", "hydra.sweep.dir=sweep"])
    assert not Path("sweep").exists()


def test_no_two_jobs_hold_one_slot(monkeypatch):
    held, used = {}, []

    def start_job(job, **environment):
        job.slot, job.polls = environment["CUDA_VISIBLE_DEVICES"], len(used) % 3
        assert job.slot not in held
        held[job.slot] = job
        used.append((job.slot, len(held)))

    def done(job):
        job.polls -= 1
        return job.polls < 0

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Job, "start", start_job)
    monkeypatch.setattr(Job, "done", done)
    monkeypatch.setattr(Job, "result", lambda job: held.pop(job.slot) and 0.0)
    train_command.main(["-m", "seed=range(7)", "hydra.launcher.slots=[cuda:0,cuda:3]"])
    assert (
        len(used) == 7 and {slot for slot, _ in used} == {"0", "3"} and max(n for _, n in used) == 2
    )


def test_slots_split_the_cores_and_count_within_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr("pql_hydra.sweeps.slots.core_count", lambda: 4)
    slots = slot_environments(["cuda:1", "cpu"])
    assert [(s["CUDA_VISIBLE_DEVICES"], s["PQL_HYDRA_AFFINITY"]) for s in slots] == [
        ("6", "0,1"),
        ("", "2,3"),
    ]
    for bad in (["cuda:2"], ["gpu"], []):
        with pytest.raises(InputError, match=r"hydra\.launcher\.slots"):
            slot_environments(bad)


def test_eight_launches_in_one_instant_get_eight_folders(monkeypatch):
    import datetime

    from hydra.core import utils

    instant = datetime.datetime(2030, 1, 1)
    monkeypatch.setattr(
        utils, "datetime", type("Frozen", (), {"now": staticmethod(lambda: instant)})
    )
    folders = {Composer().request([]).folder for _ in range(8)}
    assert len(folders) == 8 and all(folder.name.startswith("00-00-00") for folder in folders)


@needs("optuna")
def test_optuna_gets_each_trials_evaluation_return():
    keys = [
        "hydra/sweeper=search",
        "hydra.sweeper.n_trials=2",
        "hydra.sweeper.n_jobs=2",
        SIDE_BY_SIDE,
    ]
    command("train", "-m", *small(), *keys, "hydra.sweep.dir=search")
    returns = [summary(f"search/{trial}")["eval_return"] for trial in range(2)]
    assert len(set(returns)) == 2
    assert read_yaml(Path("search/optimization_results.yaml"))["best_value"] == max(returns)


@needs("submitit")
def test_a_preempted_job_is_requeued_and_continues_its_curve():
    """submitit's local executor, with the signal that Slurm would send."""
    import psutil

    keys = small("max_steps=2000", "log_every_seconds=0.1", "hydra.sweep.dir=sweep")
    process = start("train", "-m", *keys, "hydra/launcher=submitit_local")
    wait_for(lambda: has_learned("sweep/0"), process)
    children = psutil.Process(process.pid).children(recursive=True)
    (worker,) = [child for child in children if "pql_hydra.sweeps.job_worker" in child.cmdline()]
    worker.parent().send_signal(signal.SIGUSR2)
    finish(process)
    starts = [
        start["env_steps"] for start in json.loads(Path("sweep/0/run.json").read_text())["starts"]
    ]
    steps = [row["env_steps"] for row in rows("sweep/0")]
    assert starts[0] == 0 < starts[1] < 2000 == steps[-1] - summary("sweep/0")["refill_steps"]
    assert steps == sorted(set(steps))
