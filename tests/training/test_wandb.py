"""The real client, offline. Nothing here has met W&B's servers."""

import os

import pytest
import wandb
from support.runs import command, needs, resume, rows, small, summary, train
from support.wandb_files import wandb_runs

from pql_hydra import InputError, dashboard
from pql_hydra.training import wandb_sink


def test_every_row_survives_a_resume_in_one_run_on_the_env_steps_axis():
    train("run", "logger=wandb", "log_every_seconds=0", "logger.tags=[trial]", "logger.group=study")
    first, second = wandb_runs(resume("run", "max_steps=240"))
    assert first.id == second.id and first.group == "study"
    assert first.tags == ["trial", "tqc", "Pendulum"]
    for key in ("env_steps", "seconds", "value_updates"):
        assert [row[key] for row in first.rows + second.rows] == [row[key] for row in rows("run")]
    for run in (first, second):
        assert ("*", "env_steps") in [
            (metric.glob_name, metric.step_metric) for metric in run.metrics
        ]
        assert [entry.path for entry in run.artifacts[0].manifest.contents] == ["best.pt"]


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
    assert asked == [("online", "allow"), ("offline", None)]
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
    assert summary(train("run", "logger=wandb", "log_every_seconds=0"))["status"] == "finished"
    assert len(rows("run")) == 20 and caplog.text.count("W&B failed") == 1


@needs("wandb_workspaces")
def test_the_workspace_plots_only_metrics_that_runs_log():
    logged = {key for row in rows(train("run", "max_steps=2400")) for key in row}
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
    monkeypatch.setattr(dashboard, "logged_in", lambda: False)
    with pytest.raises(InputError, match="wandb login"):
        dashboard.main([])
