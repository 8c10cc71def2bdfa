"""What an exported file says, and the example that runs one."""

import dataclasses
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.robots import HEXAPOD_FILE, WALKER, worlds
from support.runs import ROOT, needs, train
from support.toys import toy

from pql_hydra import Agent, EnvSpec, InputError, export, get_algorithm_spec
from pql_hydra.deployment.onnx_file import metadata
from pql_hydra.envs.wrappers import _with_history
from pql_hydra.observations.layout import ObservationGroup, ObservationLayout
from pql_hydra.runs.clipping import saved_limits
from pql_hydra.runs.loading import load_saved
from pql_hydra.storage.checkpoint import read_checkpoint, write_checkpoint

exports = needs("onnx", "onnxruntime", "mujoco")


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("example", ROOT / "examples/deploy/run_policy.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def widened(path, bound):
    """The checkpoint as release 0.1.0 saved it, given task.action_low and task.action_high."""
    content = read_checkpoint(path)
    actions = len(content["spec"]["action_low"])
    for key, value in (("action_low", -bound), ("action_high", bound)):
        content["config"]["task"][key] = [value]
        content["spec"][key] = (value,) * actions
        content["agent"][key] = torch.full((actions,), value)
    write_checkpoint(f"{Path.cwd()}/wide.pt", content)
    return "wide.pt"


@pytest.fixture(scope="module")
def wide_walker(tmp_path_factory):
    """An exported walker whose bounds were ±4, and its agent. Its model's file is not needed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("wide"))
        export.main([f"checkpoint={widened(WALKER, 4.0)}"])
        return str(folder / "policy.onnx"), load_saved("wide.pt")[0]


@exports
def test_a_run_with_wide_bounds_is_deployed_as_its_task_ran_it(example, wide_walker):
    path, agent = wide_walker
    policy = example.Policy(path)
    assert set(policy.meta["action_high"]) == {1} and set(policy.meta["action_low"]) == {-1}
    _, content = load_saved(WALKER)
    keys = [f"task.kwargs.model={HEXAPOD_FILE}", "task.kwargs.feet=foot", "task.randomize=false"]
    for name, change in content["config"]["task"]["kwargs"].get("terms", {}).items():
        changes = [f"{name}.{k}={x}" for k, x in change.items()] if change else [f"{name}=null"]
        keys += [f"task.kwargs.terms.{x}" for x in changes]
    env = worlds("Velocity", 1, "task.history=2", *keys)
    obs, task, largest = env.reset(0), env.env.task, 0
    for _ in range(8):
        readings = {name: getattr(task, name)[0].numpy() for name in example.READINGS}
        targets = policy.targets(readings, task.command[0].numpy())
        action = torch.from_numpy(agent.predict(obs))
        np.testing.assert_allclose(targets, task.targets(action)[0], atol=1e-3)
        obs, largest = env.step(action).obs, max(largest, action.abs().max())
    assert largest > 1.5


def test_where_a_stored_runs_task_clipped_is_known_or_asked_for():
    def limits(*keys, bound):
        run = train(f"run{len(keys)}{bound}", *keys)
        agent, content = load_saved(widened(run / "checkpoints/latest.pt", bound))
        return saved_limits(content, run / "checkpoints/latest.pt", agent.spec)

    assert limits(bound=5.0).high == (2,)
    assert limits(bound=1.0) is None
    with pytest.raises(InputError, match="action_low=LOW"):  # its code may or may not clip
        limits(*toy("Offset"), bound=5.0)


def test_bounds_that_were_checked_need_no_task_to_export():
    agent, content = load_saved(train("run", *toy("Offset"), "task.action_high=0.7"))
    content["config"]["task"]["target"] = "not_installed:Task"
    assert saved_limits(content, Path("run"), agent.spec) is None
    assert set(metadata(agent)) == set(metadata(agent_for(agent.spec, facts={})))


def agent_for(spec, **changes):
    return Agent(get_algorithm_spec("sac").build(dataclasses.replace(spec, **changes)))


def test_any_name_of_a_term_survives_a_history():
    terms = (("lag[t-x]", 1), ("lag", 2), ("lag[t-1]", 1))
    group = ObservationGroup.of({name: [size] for name, size in terms})
    agent = agent_for(_with_history(EnvSpec.of(ObservationLayout(group), (-1,), (1,)), 2))
    layout = metadata(agent)["observation_layout"]
    assert [(x["name"], x["size"]) for x in layout] == [*terms, *terms]
    assert [(x["start"], x["age"]) for x in layout] == [
        (0, 1),
        (1, 1),
        (3, 1),
        (4, 0),
        (5, 0),
        (7, 0),
    ]


@exports
@pytest.mark.parametrize(
    ("policy", "model", "message"),
    [
        ("missing.onnx", "robot.xml", "no policy file missing.onnx"),
        ("robot.xml", "robot.xml", "not a file from pql_hydra.export"),
        ("policy.onnx", "missing.xml", "no model file missing.xml"),
        ("policy.onnx", "other.xml", "drives joints that other.xml lacks"),
        ("seeing.onnx", "robot.xml", "observes true_parameters"),
    ],
)
def test_the_example_names_what_it_cannot_run(
    policy, model, message, example, wide_walker, monkeypatch, capsys
):
    import onnx

    Path("robot.xml").write_text(HEXAPOD_FILE.read_text())
    Path("other.xml").write_text(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    file = onnx.load(wide_walker[0])
    onnx.save(file, "policy.onnx")
    for entry in file.metadata_props:
        entry.value = entry.value.replace('"gravity"', '"true_parameters"')
    onnx.save(file, "seeing.onnx")
    monkeypatch.setattr(sys, "argv", ["run_policy.py", policy, model])
    with pytest.raises(SystemExit, match="2"):
        example.main()
    assert message in capsys.readouterr().err
