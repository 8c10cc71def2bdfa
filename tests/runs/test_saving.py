"""What is saved, and what happens when it cannot be."""

import errno
import itertools
import resource
import zipfile
from pathlib import Path

import pytest
import torch
from support.runs import latest, resume, rows, summary, train
from support.toys import Constant

from pql_hydra import InputError, TrainingError
from pql_hydra.imports import target_of
from pql_hydra.storage.checkpoint import read_checkpoint, write_checkpoint
from pql_hydra.training import checkpoints


@pytest.mark.parametrize("moment", range(3))
def test_a_checkpoint_that_is_replaced_while_it_is_read_gives_one_whole_save(moment, monkeypatch):
    """The next save lands before the checksums are read, before torch opens the file, or between
    torch's reading of the values and its mapping of the tensors."""

    def save(number):
        write_checkpoint("latest.pt", {"count": number, "weights": torch.full((9,), number)})

    owner, name = [
        (zipfile.ZipFile, "testzip"),
        (torch, "load"),
        (torch.UntypedStorage, "from_file"),
    ][moment]
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: (save(2), original(*a, **k))[1])
    save(1)
    content = read_checkpoint("latest.pt")
    assert content["weights"].tolist() == [content["count"]] * 9 == [1] * 9


def test_a_failed_write_names_its_cause():
    """A file size limit makes the real write fail part way, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*big\.pt"):
            write_checkpoint("big.pt", {"weights": torch.zeros(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_run_whose_disk_stays_full_stops_and_says_what_it_has_kept(monkeypatch, tmp_path):
    attempts = itertools.count()

    def write(path, content):
        if path.parent.name == "checkpoints" and next(attempts) >= 8:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_checkpoint(path, content)

    monkeypatch.setattr(checkpoints, "write_checkpoint", write)
    monkeypatch.setattr(checkpoints, "PATIENCE", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(TrainingError, match=r"No space left.*last good checkpoint.*newest state"):
        train("run", "max_steps=800", "checkpoint.every_seconds=0")
    (rescued,) = tmp_path.glob("*latest.pt")
    saved = latest("run")["engine"]["counters"]["env_steps"]
    assert read_checkpoint(rescued)["engine"]["counters"]["env_steps"] == saved + 3 * 8
    assert (summary("run")["status"], summary("run")["env_steps"]) == ("failed", saved + 3 * 8)


class Explodes(Constant):
    """Each step costs 1, so an episode that explodes at once has the higher return."""

    def step(self, action):
        outcome = super().step(action)
        broken = self.run_info.evaluating and self.run_info.steps > 32
        return outcome._replace(reward=outcome.reward * (torch.nan if broken else -1))


def test_an_evaluation_that_explodes_is_never_the_best_nor_a_result():
    keys = [f"task.target={target_of(Explodes)}", "eval.every_seconds=1e-6", "max_steps=64"]
    run = train("run", *keys)
    evaluations = [row for row in rows(run) if "eval/return" in row]
    assert evaluations[-1]["eval/exploded_share"] == 1 and evaluations[0]["eval/return"] == -5
    assert read_checkpoint(run / "checkpoints/best.pt")["engine"]["counters"]["env_steps"] <= 32
    assert (summary(run)["eval_return"], summary(run)["exploded_share"]) == (None, 1)


def test_refilling_replay_is_not_charged_to_the_budget(caplog):
    before = summary(train("run"))
    after = summary(resume("run", "max_steps=176"))
    assert after["value_updates"] == before["value_updates"] + 4
    assert after["env_steps"] == 176 + 56 and "nothing was learned" not in caplog.text
    assert summary(resume("run")) == after

    spent = latest("run")["progress"]
    charged = spent["seconds"] - spent["refill_seconds"]
    later = summary(resume("run", f"max_seconds={charged + 1e-6}"))
    assert later["value_updates"] > after["value_updates"]


def test_replay_and_a_batch_that_fit_only_one_at_a_time_are_refused(monkeypatch):
    monkeypatch.setattr("pql_hydra.training.memory.free_memory", lambda device: 1e9)
    keys = ["topology.replay_capacity=1.5e7", "algo.batch_size=5e4", "algo.critic_hidden=[64]"]
    with pytest.raises(InputError, match=r"replay_capacity=15000000 needs.*batch_size=50000"):
        train("run", *keys)


def test_memory_is_checked_again_once_the_simulator_has_taken_its_share(monkeypatch):
    free = iter([1e9, 1e3])
    monkeypatch.setattr("pql_hydra.training.memory.free_memory", lambda device: next(free))
    with pytest.raises(InputError, match="GB available"):
        train("run")
    assert not Path("run").exists()


def test_a_run_killed_after_its_last_save_is_not_said_to_have_learned_nothing(caplog):
    (train("run") / "summary.json").unlink()
    assert summary(resume("run"))["value_updates"] > 0
    assert "nothing was learned" not in caplog.text
