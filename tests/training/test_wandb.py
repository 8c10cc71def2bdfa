"""The real client, offline or against a stand-in on loopback. Nothing has met W&B's servers."""

import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest
import wandb
from support.runs import (
    command,
    config_of,
    finish,
    needs,
    resume,
    rows,
    small,
    start_program,
    summary,
    train,
)
from support.wandb_files import wandb_runs
from support.wandb_server import wandb_server

from pql_hydra import InputError, dashboard
from pql_hydra.runs.folder import RunFolder
from pql_hydra.training import wandb_client, wandb_sink
from pql_hydra.training.wandb_names import check_wandb_names


@pytest.fixture
def new_client(monkeypatch):
    """The client reads its settings once."""
    wandb.teardown()
    monkeypatch.delenv("WANDB_MODE")
    yield
    wandb.teardown()


def sink(*keys):
    config = config_of(*small("logger=wandb", *keys))
    return wandb_sink.WandbSink(config, RunFolder(Path.cwd()), "run1")


def test_every_row_survives_a_resume_on_the_env_steps_axis():
    train("run", "logger=wandb", "log_every_seconds=0", "logger.tags=[trial]", "logger.group=study")
    first, second = wandb_runs(resume("run", "max_steps=240"))
    if wandb_client.resumes_offline():
        assert first.id == second.id
    else:  # whose sync replaces a run by the next of the same id
        assert second.id == f"{first.id}-part2"
    assert first.group == second.group == "study"
    assert first.tags == ["trial", "tqc", "Pendulum"]
    for key in ("env_steps", "seconds", "value_updates"):
        assert [row[key] for row in first.rows + second.rows] == [row[key] for row in rows("run")]
    for run in (first, second):
        assert ("*", "env_steps") in [
            (metric.glob_name, metric.step_metric) for metric in run.metrics
        ]
        assert not run.artifacts and run.exit_code == 0


def test_weights_go_when_they_are_asked_for():
    (run,) = wandb_runs(train("run", "logger=wandb", "logger.upload_checkpoint=true"))
    assert [entry.path for entry in run.artifacts[0].manifest.contents] == ["best.pt"]


def test_nothing_of_the_machine_or_the_code_is_collected(new_client, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-host")
    for line in (
        "init",
        "remote add origin https://secret.invalid/lab",
        "commit -m x --allow-empty",
    ):
        git = ["git", "-c", "user.name=a", "-c", "user.email=secret@lab.invalid", *line.split()]
        subprocess.run(git, check=True, capture_output=True)
    sink().on_end({"status": "finished"})
    (run,) = wandb_runs(".")
    kinds = {record.WhichOneof("record_type") for record in run.records}
    assert not kinds & {"environment", "stats", "output", "output_raw", "artifact"}
    assert not any(b"secret" in record.SerializeToString() for record in run.records)
    assert {x.name for x in run.path.parent.glob("files/*")} <= {
        "config.yaml",
        "wandb-summary.json",
    }


@pytest.mark.parametrize(("given", "used"), [(None, "false"), ("true", "true")])
def test_error_reporting_is_off_unless_asked_for(given, used, monkeypatch):
    monkeypatch.delenv("WANDB_ERROR_REPORTING")
    if given:
        monkeypatch.setenv("WANDB_ERROR_REPORTING", given)
    seen = []

    def init(**keys):  # in place of the client, which is not to report anything
        seen.append(os.environ.get("WANDB_ERROR_REPORTING"))
        raise RuntimeError

    monkeypatch.setattr(wandb, "init", init)
    sink()
    assert seen == [used]


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_wandbs_saved_mode_keeps_a_logged_in_user_off_the_server(mode, new_client, monkeypatch):
    Path("wandb").mkdir()
    Path("wandb/settings").write_text(f"[default]\nmode = {mode}\n")  # as `wandb offline` does
    with wandb_server() as (variables, received):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        logger = sink()
        logger.on_end({"status": "finished"})
        with pytest.raises(InputError, match=f"set to {mode}"):
            dashboard.main([])
    assert logger.status == mode and not received


def test_an_interrupted_run_does_not_look_finished():
    sink().on_end({"status": "interrupted"})
    (run,) = wandb_runs(".")
    assert run.exit_code == 1 and any(record.HasField("preempting") for record in run.records)


def test_an_upload_that_never_ends_is_left_with_a_hint(monkeypatch, caplog):
    logger, release = sink(), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(wandb_sink, "TIMEOUT", 0.01)
        patch.setattr(wandb.Run, "finish", lambda *args, **keys: release.wait(20))
        logger.on_end({"status": "finished"})
        release.set()
    assert f"wandb sync {Path.cwd()}/wandb/offline-run-" in caplog.text
    logger.run.finish()


OUTAGE = """
import sys
from pql_hydra import train
from pql_hydra.training import wandb_sink
abandon = wandb_sink.abandon_service

def then_wait_as_usual():
    wandb_sink.TIMEOUT = 30.0
    return abandon()

wandb_sink.TIMEOUT, wandb_sink.abandon_service = 1.0, then_wait_as_usual
train.main(sys.argv[1:])
"""


@pytest.mark.parametrize("service", ["its own", "its parent's"])
def test_a_server_that_is_down_costs_neither_the_rows_nor_the_exit(service, monkeypatch):
    if service == "its own":
        monkeypatch.delenv("WANDB_SERVICE", raising=False)
    else:  # as under `wandb agent`
        wandb.setup()
    with wandb_server(down="/") as (variables, _):
        keys = small("logger=wandb", "hydra.run.dir=run")
        _, errors = finish(start_program("-c", OUTAGE, *keys, WANDB_MODE="online", **variables))
    assert "Exception in thread" not in errors
    (run,) = wandb_runs("run")
    assert len(run.rows) == len(rows("run"))


@pytest.mark.parametrize(
    ("key", "variable"),
    [
        (f"logger.tags=[{'x' * 65}]", None),
        ("logger.project=team/robots", None),
        ("WANDB_TAGS", "x" * 65),
        ("WANDB_RUN_ID", "a/b"),
    ],
)
def test_a_name_that_wandb_would_refuse_is_named(key, variable, monkeypatch):
    logger = config_of(*small("logger=wandb")).logger
    check_wandb_names(logger)
    name, _, value = key.partition("=")
    if variable:
        monkeypatch.setenv(key, variable)
    else:
        value = [value.strip("[]")] if name == "logger.tags" else value
        logger = logger.model_copy(update={name.partition(".")[2]: value})
    with pytest.raises(InputError, match=name):
        check_wandb_names(logger)


def test_with_no_account_it_goes_offline_without_prompting(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    # If it did go online, it would reach a closed port on this machine.
    out, _ = command(
        "train", *small("logger=wandb"), "hydra.run.dir=run", WANDB_BASE_URL="http://127.0.0.1:9"
    )
    assert "offline" in out and len(wandb_runs("run")) == 1


def test_when_logged_in_it_asks_for_online_and_falls_back_if_that_fails(monkeypatch, caplog):
    asked, init = [], wandb.init

    def unreachable(**keys):
        asked.append((keys["mode"], keys["resume"]))
        if keys["mode"] == "online":
            raise wandb.errors.CommError("no route")
        return init(**keys)

    monkeypatch.setitem(os.environ, "WANDB_MODE", "online")
    monkeypatch.setattr(wandb_sink, "logged_in", lambda: True)
    monkeypatch.setattr(wandb, "init", unreachable)
    train("run", "logger=wandb")
    assert asked == [
        ("online", "allow"),
        ("offline", "allow" if wandb_client.resumes_offline() else None),
    ]
    assert "Going offline" in caplog.text and len(wandb_runs("run")) == 1


def test_a_user_with_a_key_counts_as_logged_in_while_a_run_of_theirs_is_open():
    with wandb.init(mode="offline", settings=wandb.Settings(api_key="0" * 40)):
        assert wandb_sink.logged_in()
    with wandb.init(mode="offline"):
        assert not wandb_sink.logged_in()


@pytest.mark.parametrize("where", ["init", "log", "log_artifact"])
def test_a_wandb_failure_never_stops_training(where, monkeypatch, caplog):
    def broken(*args, **kwargs):
        raise BrokenPipeError("the service died")

    monkeypatch.setattr(wandb if where == "init" else wandb.Run, where, broken)
    keys = ["logger=wandb", "log_every_seconds=0", "logger.upload_checkpoint=true"]
    assert summary(train("run", *keys))["status"] == "finished"
    assert len(rows("run")) == 20 and caplog.text.count("W&B failed") == 1


@needs("wandb_workspaces")
def test_the_workspace_plots_only_metrics_that_runs_log():
    train("run", "max_steps=2400", "logger=wandb", "eval.metric=length_mean")
    (run,) = wandb_runs("run")
    logged = {key for row in run.rows for key in row}
    assert run.rows[-1]["eval/score"] == 200
    workspace = dashboard.build_workspace("team", "project")
    assert [section.name for section in workspace.sections] == [
        "Learning",
        "Throughput",
        "Diagnostics",
    ]
    plots = [
        panel for section in workspace.sections for panel in section.panels if hasattr(panel, "y")
    ]
    assert {key for plot in plots for key in [plot.x, *plot.y]} <= logged


def test_dashboard_without_an_account_says_to_log_in(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setattr(dashboard, "logged_in", lambda: False)
    with pytest.raises(InputError, match="wandb login"):
        dashboard.main([])
