import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.runs import ROOT, latest, resume, rows, summary, trainer_of

from pql_hydra import TD3, TQC, InputError, evaluate_checkpoint, train
from pql_hydra.reports.study import find_runs
from pql_hydra.storage.checkpoint import FORMAT_VERSION, read_checkpoint, write_checkpoint

FIXTURES = ROOT / "tests" / "fixtures"


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("code_ran",)


def truncated(path):
    write_checkpoint(path, {"x": torch.zeros(1000)})
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (truncated, "truncated"),
        (lambda path: path.write_text("algo: tqc"), "not a pql_hydra checkpoint"),
        (lambda path: torch.save({"weight": torch.zeros(1)}, path), "not a pql_hydra checkpoint"),
        (lambda path: torch.save({"format": "pql_hydra", "x": RunsCode()}, path), "could run code"),
        (lambda path: write_checkpoint(path, {"format_version": FORMAT_VERSION + 1}), "newer"),
        (lambda path: None, "no checkpoint file"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(make, message):
    make(Path("bad.pt"))
    with pytest.raises(InputError, match=message):
        read_checkpoint("bad.pt")
    assert not Path("code_ran").exists()


def test_a_checkpoint_cannot_name_a_function_to_call():
    content = read_checkpoint(FIXTURES / "format1" / "checkpoints" / "latest.pt")
    content["config"]["task"].update(target="os:makedirs", kwargs={"name": "code_ran"})
    write_checkpoint("bad.pt", content)
    with pytest.raises(InputError, match="no Task class"):
        evaluate_checkpoint("bad.pt")


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_every_format_version_opens_and_resumes(version):
    """format1 was written under Python 3.8 and torch 2.4, with replay."""
    folder = Path(shutil.copytree(FIXTURES / f"format{version}", "run"))
    expected = json.loads((folder / "expected.json").read_text())
    actions = TQC.load(folder).predict(expected["obs"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    before, old_rows = summary(folder), rows(folder)
    resume(folder, f"max_steps={before['env_steps'] + 80}")
    assert summary(folder)["value_updates"] == before["value_updates"] + 20
    assert rows(folder)[: len(old_rows)] == old_rows


@pytest.mark.parametrize("algo", ["tqc", "td3"])
def test_a_format_1_run_resumes_to_the_weights_that_its_own_release_reached(algo):
    """Both runs, and what they reach, come from commit 538cf7f. Only TQC's saved its replay."""
    folder = Path(shutil.copytree(FIXTURES / f"format1_{algo}", "run"))
    expected = json.loads((folder / "expected.json").read_text())
    actions = {"tqc": TQC, "td3": TD3}[algo].load(folder).predict(expected["obs"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-6)
    repeated = ["--config", str(folder / "config.yaml"), "max_steps=160", "hydra.run.dir=again"]
    assert train.main(repeated) == 0
    torch.testing.assert_close(latest("again")["agent"], latest(folder)["agent"], atol=1e-4, rtol=0)
    refill = {"tqc": 0, "td3": 56}[algo]  # which that release charged to the budget
    weights = latest(resume(folder, f"max_steps={320 - refill}"))["agent"]
    assert summary(folder)["env_steps"] == 320
    for name, value in expected["at_320_steps"].items():
        np.testing.assert_allclose(weights[name], value, atol=1e-4, err_msg=name)


def test_a_models_weights_are_refused_under_another_activation():
    relu, elu = (trainer_of(f"algo.activation={name}").agent for name in ("relu", "elu"))
    write_checkpoint("old.pt", {"format_version": 1, "model": relu.algorithm.model.state_dict()})
    elu.save("new.pt", elu.algorithm.model)
    for agent, own, other in ((relu, "old.pt", "new.pt"), (elu, "new.pt", "old.pt")):
        agent.restore(own, agent.algorithm.model)
        with pytest.raises(InputError, match=r"algo\.activation"):
            agent.restore(other, agent.algorithm.model)


def test_a_resumed_format_1_run_is_reported_with_its_siblings():
    for name in ("runs/0", "runs/1"):
        shutil.copytree(FIXTURES / "format1_td3", name)
    before = find_runs([Path("runs")])[1].config
    resume("runs/1", "max_steps=168")
    assert find_runs([Path("runs")])[1].config == {**before, "max_steps": 168}


def test_a_checkpoint_whose_tensors_are_tagged_cuda_opens_on_a_cpu(monkeypatch):
    """Only the tags and the generator states imitate CUDA here. The GPU tests write a real one."""
    folder = Path(shutil.copytree(FIXTURES / "format1", "run"))
    path = folder / "checkpoints" / "latest.pt"
    content = read_checkpoint(path)
    engine = content["engine"]
    engine["device_type"] = "cuda"
    engine["generators"] = dict.fromkeys(engine["generators"], torch.zeros(16, dtype=torch.uint8))
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        write_checkpoint(path, content)
    assert b"cuda:0" in path.read_bytes()
    assert summary(resume(folder, "max_steps=240", "device=cpu"))["status"] == "finished"
