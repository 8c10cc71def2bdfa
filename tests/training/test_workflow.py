"""The commands of docs/workflow.md at a small size, and the deployment example."""

import csv
import importlib
import json
import re
import shlex
from pathlib import Path

import pytest
from support.robots import HEXAPOD_FILE, WALKER
from support.runs import ROOT, needs, python, small, summary

from pql_hydra import evaluate_checkpoint, export
from pql_hydra.cli.overrides import key_of

pytestmark = needs("mujoco", "mjviser", "tensorboard", "onnxruntime", "matplotlib")
# Runs a script in which importing either fails.
ALONE = "import runpy, sys; sys.modules.update(torch=None, pql_hydra=None); del sys.argv[0]; "
ALONE += "runpy.run_path(sys.argv[0], run_name='__main__')"


def test_the_days_commands(monkeypatch, capsys):
    def show(page):
        page.session.step()
        page.update()
        shown.append(page.session.policy)

    shown = []
    monkeypatch.setattr("pql_hydra.viewer.browser.Page.run", show)
    Path("examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs/workflow.md").read_text(encoding="utf-8").replace("\\\n", "")
    for words in map(shlex.split, re.findall(r"^    python (.*)", text, re.MULTILINE)):
        if words[0] != "-m":
            result = json.loads(python("-c", ALONE, *words, "--episodes=1", "--steps=5"))
            continue
        module, keys = words[1], words[2:]
        if module.endswith("train"):
            tiny = small(*(x for x in keys if key_of(x) == "algo"), "eval.max_episode_steps=5")
            keys = [x for x in tiny if key_of(x) != "task"] + keys
        elif module.endswith("evaluate"):
            keys += ["episodes=2", "max_episode_steps=5"]
        importlib.import_module(module).main(keys)
    assert shown == ["untrained", "after 160 steps"] and result["mean_tracking_error"] > 0
    assert [summary(f"outputs/day/{x}")["name"] for x in ("base", "student")] == ["base", "student"]
    with open("outputs/day/stress.csv", newline="") as file:
        table = list(csv.DictReader(file))
    assert [round(float(row["mean_friction"]), 2) for row in table] == [0.3, 0.3, 1, 1]
    assert [round(float(row["mean_masses"])) for row in table] == [1, 2, 1, 2]
    assert "terminated_share" in capsys.readouterr().out
    latex = next(Path("outputs/day/paper").glob("*.tex")).read_text()
    assert all(re.search(rf"{{{name}}} +&", latex) for name in ("base", "payload", "student"))
    assert next(Path("outputs/day/paper").glob("*.pdf")).read_bytes().startswith(b"%PDF")


def test_the_deployment_example_walks_as_the_task_does():
    """The two draw other commands, so this allows for sampling error."""
    export.main([f"checkpoint={WALKER}"])
    script = ROOT / "examples/deploy/run_policy.py"
    found = python("-c", ALONE, script, "policy.onnx", HEXAPOD_FILE, "--episodes=96", "--steps=100")
    keys = [f"task.kwargs.model={HEXAPOD_FILE}", "task.randomize=false"]
    wanted = evaluate_checkpoint(WALKER, 96, overrides=keys, max_episode_steps=100)
    assert wanted["mean_tracking_error"] < 0.25
    assert json.loads(found)["mean_tracking_error"] == pytest.approx(
        wanted["mean_tracking_error"], rel=0.2
    )
