"""Each stored file, damaged in each way, under each command."""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.runs import latest, needs, resume, rows, summary, train

from pql_hydra import InputError, evaluate, export, report
from pql_hydra import train as train_command
from pql_hydra.storage.checkpoint import read_checkpoint

FILES = ["config.yaml", "run.json", "topology.json", "metrics.jsonl", "summary.json"]
FILES += ["checkpoints/latest.pt", "checkpoints/best.pt"]


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    if at is None and path.suffix == ".pt":  # in a tensor, where torch itself notices nothing
        at = data.index(read_checkpoint(path)["agent"]["normalizer.scale"].numpy().tobytes())
    data[len(data) // 2 if at is None else at] ^= 0xFF
    path.write_bytes(data)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "flipped": flip,
    "missing": Path.unlink,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "run"
    return train(folder, "log_every_seconds=0", "eval.max_episode_steps=10")


@pytest.fixture
def run(original):
    return Path(shutil.copytree(original, "run"))


def contents(run):
    return {name: (run / name).read_bytes() for name in FILES if (run / name).exists()}


@needs("matplotlib", "scipy", "onnx")
@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("name", FILES)
def test_each_command_works_or_names_the_cause(name, how, run, monkeypatch, caplog, capsys):
    """Drawing and converting are stubbed, as they read no stored file and take seconds."""
    monkeypatch.setattr(export, "to_onnx", lambda *_: b"")
    monkeypatch.setattr("pql_hydra.reports.plots.learning_curves", lambda *_: {"png": b""})
    DAMAGE[how](run / name)
    before, file = contents(run), Path(name).name
    commands = {
        evaluate: ["checkpoint=run", "episodes=1"],
        export: ["checkpoint=run"],
        report: ["run", "--out=report"],
        train_command: ["resume=run", "max_steps=240"],
    }
    for module, arguments in commands.items():
        assert contents(run) == before
        try:
            module.main(arguments)
        except InputError as error:
            assert file in str(error) and contents(run) == before
            assert file == ("metrics.jsonl" if module is report else "latest.pt")
            if module is not report:  # the command that it offers works
                offered = shlex.split(str(error).rpartition(module.__name__)[2])
                module.main(offered + arguments[1:])
    assert summary(run)["status"] == "finished" and rows(run)[-1]["env_steps"] == 240 + 56
    assert latest(run)["engine"]["counters"]["value_updates"] > 32
    everything = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert all(line in everything for line in before.get("metrics.jsonl", b"").splitlines())
    if name != "metrics.jsonl":
        assert len(rows(run)) == 30 + 7  # and those of the refill
    if name != "run.json":
        assert len(json.loads((run / "run.json").read_text())["starts"]) == 2
    if how != "missing" and file not in ("topology.json", "summary.json", "metrics.jsonl"):
        assert Path(f"{run / name}.damaged").read_bytes() == before[name]
        assert file == "latest.pt" or file in caplog.text


@pytest.mark.parametrize("line", [b"", b"\0\0\0", b"[1]", b'{"env_steps": "x", "seconds": 1}'])
def test_one_damaged_line_costs_that_line_only(line, run, caplog):
    before, lines = rows(run), (run / "metrics.jsonl").read_bytes().splitlines()
    (run / "metrics.jsonl").write_bytes(b"\r\n".join([*lines[:3], line, *lines[3:]]))
    assert rows(resume(run, "max_steps=168"))[:20] == before and "line 4" in caplog.text


def test_no_flipped_byte_changes_what_a_checkpoint_gives(run):
    path = run / "checkpoints" / "latest.pt"
    whole, expected, refused = path.read_bytes(), repr(read_checkpoint(path)), 0
    for at in range(0, len(whole), len(whole) // 60):
        flip(path, at)
        try:
            assert repr(read_checkpoint(path)) == expected
        except InputError:
            refused += 1
        path.write_bytes(whole)
    assert refused > 30


def test_a_changed_digit_in_the_config_needs_confirming(run):
    config = run / "config.yaml"
    config.write_text(re.sub(r"gamma: \S+", "gamma: 0.19", config.read_text()))
    with pytest.raises(InputError, match=r"algo\.gamma=0\.19, but the run was trained with"):
        resume(run, "max_steps=168")
    assert latest(resume(run, "max_steps=168", "algo.gamma=0.19"))["algo"]["gamma"] == 0.19


def test_best_never_replaces_an_intact_latest(run):
    with pytest.raises(InputError, match="is intact"):
        resume(run / "checkpoints" / "best.pt")


@needs("matplotlib", "scipy")
def test_a_report_shows_missing_and_failed_jobs(run, monkeypatch, capsys):
    from pql_hydra.sweeps.job import Job

    def start(job, **_):
        number = job.record["number"]
        if number == 0:
            shutil.copytree(run, job.folder.path, dirs_exist_ok=True)
        job.file.write_text(json.dumps({**job.record, "error": "no licence" * (number == 1)}))

    monkeypatch.setattr(Job, "start", start)
    monkeypatch.setattr(Job, "result", lambda job: 0.0)
    with contextlib.redirect_stderr(None):
        train_command.main(["-m", "task=Pendulum", "seed=0,1,2", "hydra.sweep.dir=sweep"])
    shutil.rmtree("sweep/2")
    capsys.readouterr()
    report.main(["sweep"])
    for text in (capsys.readouterr().out, Path("sweep/report.html").read_text(encoding="utf-8")):
        assert "seed=1): failed: no licence" in text and "(seed=2): missing" in text


def test_each_task_gets_its_own_picture():
    stems = report.file_stems(["歩行", "跳躍", "a/b", "a_b", "A_B"])
    assert list(stems.values()) == ["歩行", "跳躍", "a_b", "a_b_2", "A_B_3"]
