"""submitit is real here, but Slurm's commands are scripts that print what a test has set, and Ray
is a stand-in. They model which jobs are queued and which leave a result, and no scheduling."""

import os
import pickle
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf
from support.fake_jobs import Workers, compose_once, sweep
from support.runs import needs

from pql_hydra import InputError
from pql_hydra import train as train_command

SLURM = ["seed=0,1", "hydra/launcher=slurm"]


@pytest.fixture
def slurm(monkeypatch):
    """Each time that the sweep sleeps, the next of the returned list's functions is called."""
    from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

    scripts = {
        "sbatch": "echo 77 >> submitted; echo Submitted batch job 77",
        "squeue": "cat queue",
        "sacct": "echo 'JobID|State|NodeList'; cat accounts",
        "srun": "",
    }
    Path("bin").mkdir()
    for name, script in scripts.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    Path("queue").write_text("77_0\n77_1\n")
    Path("accounts").write_text("77_0|PREEMPTED|node\n77_1|RUNNING|node\n")
    events, sleep = [], time.sleep

    def next_event(seconds):
        if seconds < 1:
            return sleep(seconds)
        assert events, "still waiting"
        events.pop(0)()

    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(time, "sleep", next_event)
    monkeypatch.setattr(SlurmJob, "watcher", SlurmInfoWatcher())
    monkeypatch.setattr("pql_hydra.sweeps.slurm.QUEUE_SECONDS", 0)
    compose_once(monkeypatch)
    return events


def leave_result(job_id):
    result = JobReturn(status=JobStatus.COMPLETED, _return_value=1.0)
    path = Path(f"sweep/.submitit/{job_id}/{job_id}_0_result.pkl")
    path.write_bytes(pickle.dumps(("success", result)))


def nothing():
    pass


@needs("submitit")
@pytest.mark.parametrize("squeue_answers", [True, False])
def test_a_job_that_preemption_cancelled_is_failed_and_the_other_is_waited_for(
    squeue_answers, slurm, capsys
):
    def cancel():
        Path("queue").write_text("77_1\n") if squeue_answers else Path("queue").unlink()

    slurm += [cancel, nothing, nothing, nothing, lambda: leave_result("77_1")]
    assert sweep(*SLURM) == 1 and not slurm
    out, err = capsys.readouterr()
    assert "1 of 2 jobs finished" in out and "error: job 0" in err and "PREEMPTED" in err


@needs("submitit")
def test_a_preempted_job_that_is_still_queued_is_waited_for(slurm):
    slurm += [lambda: leave_result("77_1"), nothing, nothing, nothing, lambda: leave_result("77_0")]
    assert sweep(*SLURM) == 0


@needs("submitit")
def test_after_ctrl_c_no_job_is_submitted_twice(slurm, capsys):
    def interrupt():
        raise KeyboardInterrupt

    slurm.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(*SLURM)
    assert "scancel 77\n" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"scancel 77$"):
        train_command.main(["resume=sweep"])
    assert Path("submitted").read_text().split() == ["77"]

    Path("queue").write_text("")
    slurm.append(lambda: [leave_result("77_0"), leave_result("77_1")])
    assert train_command.main(["resume=sweep"]) == 0


def test_a_job_that_ray_loses_is_failed_and_the_other_goes_on(monkeypatch, capsys):
    class RayError(Exception):
        pass

    class RayLauncher(SimpleNamespace):
        __module__ = "hydra_plugins.hydra_ray_launcher.ray_launcher"
        ray_cfg = OmegaConf.create({"init": {}, "remote": {}})

    def remote(function):
        options = SimpleNamespace(remote=lambda *arguments: lambda: function(*arguments))
        return SimpleNamespace(options=lambda: options)

    def get(reference):
        if lost:
            raise lost.pop()
        return reference()

    lost, workers = [RayError("the node died")], Workers(monkeypatch)
    errors = SimpleNamespace(RayError=RayError)
    ray = SimpleNamespace(is_initialized=lambda: True, remote=remote, get=get, exceptions=errors)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(Plugins, "instantiate_launcher", lambda _, **given: RayLauncher(**given))
    assert sweep("seed=0,1") == 1
    assert [folder for folder, _, _ in workers.started] == ["1"]
    assert "the node died" in capsys.readouterr().err
