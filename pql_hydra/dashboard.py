"""python -m pql_hydra.dashboard [KEY=VALUE ...]

Saves a W&B workspace with three sections: learning, throughput and diagnostics.

project  The W&B project (WANDB_PROJECT, or pql_hydra)
entity   The user or team (your default one)
dry_run  true lists the panels and contacts nobody (false)
"""

from __future__ import annotations

import os
from typing import Any, Optional

from pql_hydra.cli.arguments import command_parser, parse_keys, read_command_line
from pql_hydra.cli.command import run_command
from pql_hydra.errors import InputError, TrainingError
from pql_hydra.imports import require
from pql_hydra.settings import Settings
from pql_hydra.training.wandb_client import import_wandb, logged_in, own_mode
from pql_hydra.training.wandb_names import check_project

SHARES = [f"time/{role}_share" for role in ("actor", "replay", "value_learner", "policy_learner")]
# section: (title, x axis, metrics) for each panel
PANELS = {
    "Learning": [
        ("eval.metric against wall-clock", "seconds", ["eval/score"]),
        ("eval.metric against steps", "env_steps", ["eval/score"]),
        ("Evaluation return", "env_steps", ["eval/return"]),
        ("Training return", "env_steps", ["train/return"]),
        ("Episode length", "env_steps", ["train/episode_length", "eval/length_mean"]),
    ],
    "Throughput": [
        ("Steps a second", "seconds", ["time/steps_per_second"]),
        ("Each role's share of the time", "seconds", SHARES),
        ("Policy lag, in updates", "env_steps", ["policy/lag"]),
    ],
    "Diagnostics": [
        ("Q values", "env_steps", ["value/q_mean", "value/target_mean"]),
        ("Value loss", "env_steps", ["value/loss"]),
        ("Policy loss", "env_steps", ["policy/loss"]),
        ("Temperature", "env_steps", ["policy/alpha"]),
        ("Entropy", "env_steps", ["policy/entropy"]),
        ("Action saturation", "env_steps", ["policy/action_saturation"]),
        ("Exploded environments", "env_steps", ["sim/bad_worlds"]),
    ],
}


class DashboardKeys(Settings):
    project: Optional[str] = None
    entity: Optional[str] = None
    dry_run: bool = False


def build_workspace(entity: str, project: str) -> Any:
    import_wandb()  # before the workspaces' package does
    workspaces = require("wandb_workspaces.workspaces", "dashboard")
    panels = require("wandb_workspaces.reports.v2", "dashboard")
    sections = {
        name: [panels.LinePlot(title=title, x=x, y=list(y)) for title, x, y in plots]
        for name, plots in PANELS.items()
    }
    sections["Learning"].append(panels.MediaBrowser(media_keys=["eval/video"]))
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="pql_hydra",
        sections=[
            workspaces.Section(name=name, panels=plots, is_open=True)
            for name, plots in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="env_steps"),
    )


def main(arguments: list[str]) -> None:
    args = read_command_line(command_parser("dashboard", __doc__), arguments)
    keys = parse_keys(DashboardKeys, args.overrides)
    project = keys.project or os.environ.get("WANDB_PROJECT", "pql_hydra")
    check_project("project", project)
    if keys.dry_run:
        for section in build_workspace(keys.entity or "", project).sections:
            print(
                f"{section.name}: " + "; ".join(panel.title or "Videos" for panel in section.panels)
            )
        return
    if (mode := own_mode()) in ("offline", "disabled"):
        raise InputError(
            f"W&B is set to {mode}, and a workspace is saved on its server. "
            "Run `wandb online`, and unset WANDB_MODE."
        )
    if not logged_in():
        raise InputError(
            "A workspace needs a W&B account: run `wandb login`. The report command needs none."
        )
    wandb = import_wandb()
    try:
        workspace = build_workspace(keys.entity or str(wandb.Api().default_entity), project).save()
    except wandb.Error as error:
        raise TrainingError(f"W&B refused the workspace: {error}") from None
    print(workspace.url)


if __name__ == "__main__":
    run_command(main)
