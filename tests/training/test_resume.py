import json
import shutil
from pathlib import Path

import pytest
from support.runs import (
    ALGOS,
    charged_steps,
    differing,
    latest,
    needs,
    resume,
    rows,
    summary,
    train,
)

from pql_hydra import InputError
from pql_hydra.runs.folder import RunFolder


@pytest.mark.parametrize(
    ("algo", "task"),
    [
        *((algo, "Pendulum") for algo in ALGOS),
        ("sac", "Cartpole"),
        pytest.param("tqc", "Ant", marks=needs("mujoco")),
    ],
)
def test_with_replay_n_plus_resume_plus_n_equals_2n(algo, task):
    keys = [f"algo={algo}", f"task={task}", "checkpoint.replay=true", "topology.sync_interval=3"]
    keys += ["algo.n_step=3", "algo.lr_decay_updates=200", "eval.max_episode_steps=200"]
    whole = latest(train("whole", *keys, "max_steps=1120"))
    halves = latest(resume(train("halves", *keys, "max_steps=560"), "max_steps=1120"))
    assert not differing(whole["agent"], halves["agent"])
    assert not differing(whole["engine"]["replay"], halves["engine"]["replay"])
    assert whole["engine"]["counters"] == halves["engine"]["counters"]
    assert summary("whole")["eval_return"] == summary("halves")["eval_return"]


def test_without_replay_it_refills_with_the_loaded_policy_and_then_keeps_the_ratio():
    before = latest(train("run", "log_every_seconds=0"))["agent"]
    alpha = before["algorithm.log_alpha"].item()
    refilled = latest(resume("run", "max_steps=400"))
    refill = [row for row in rows("run") if 160 < row["env_steps"] <= 216]  # half of the 100 rows
    assert [(row["value_updates"], row["policy_updates"]) for row in refill] == [(32, 16)] * 7
    assert refilled["engine"]["counters"]["random_until_tick"] == 4

    updates = [row["value_updates"] for row in rows("run") if row["env_steps"] >= 160]
    jumps = [after - before for before, after in zip(updates, updates[1:])]
    assert jumps == sorted(jumps) and set(jumps) == {0, 2}
    assert latest("run")["agent"]["algorithm.log_alpha"].item() != alpha


def test_rows_after_the_checkpoint_and_a_half_written_line_are_cut():
    train("run", "log_every_seconds=0")
    with open("run/metrics.jsonl", "a") as file:
        file.write(json.dumps({"env_steps": 168, "seconds": 99, "lost": 1}) + '\n{"env_steps": 17')
    resume("run", "max_steps=240")
    assert [row["env_steps"] for row in rows("run")] == list(range(8, 241 + 56, 8))
    seconds = [row["seconds"] for row in rows("run")]
    assert seconds == sorted(seconds) and seconds[-1] <= summary("run")["seconds"] < 99


@pytest.mark.parametrize(
    "key", ["num_envs=16", "algo=sac", "algo.gamma=0.5", "seed=1", "task=Cartpole", "max_stepz=9"]
)
def test_an_override_that_cannot_apply_is_refused_by_name(key):
    before = {path: path.read_bytes() for path in train("run").rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=f"{key.partition('=')[0]}.* cannot apply"):
        resume("run", key)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_the_first_command_can_be_repeated_with_resume_added():
    train("run", "algo=td3", "algo.target_noise=0.3")
    train(
        "run",
        "algo=TD3",
        "algo.target_noise=0.3",
        "max_steps=2.4e2",
        "resume=run",
        "topology=serial",
    )
    assert charged_steps("run") == 240
    assert latest("run")["config"]["topology"]["name"] == "serial"


def test_a_lone_budget_is_replaced_by_the_other_kind():
    resume(train("run", "max_steps=null", "max_seconds=1e-6"), "max_steps=80")
    assert charged_steps("run") == 80


def test_a_finished_run_is_left_as_it_is(capsys):
    before = summary(train("run"))
    assert summary(resume("run")) == before
    assert "Raise max_steps or max_seconds" in capsys.readouterr().out


def test_a_run_killed_before_its_first_save_starts_again():
    expected = {name: value.clone() for name, value in latest(train("run"))["agent"].items()}
    for path in [*Path("run/checkpoints").iterdir(), Path("run/summary.json")]:
        path.unlink()
    Path("run/metrics.jsonl").write_text('{"env_steps": 8, "seconds": 1, "value_updates": 0}\n')
    Path("run/checkpoints/.latest.pt.1.partial").write_bytes(b"PK")
    assert not differing(expected, latest(resume("run"))["agent"])
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == [
        "best.pt",
        "latest.pt",
    ]


def test_a_folder_is_reused_only_by_resume_and_by_one_holder_at_a_time():
    train("run")
    with pytest.raises(InputError, match="already holds a run"):
        train("run")
    with RunFolder(Path("run").resolve()).held(), pytest.raises(InputError, match="in use"):
        resume("run", "max_steps=240")
    with pytest.raises(InputError, match=r"no config\.yaml"):
        resume("nowhere")


def test_a_damaged_checkpoint_is_reported_and_nothing_is_overwritten():
    path = train("run") / "checkpoints" / "latest.pt"
    path.write_bytes(path.read_bytes()[:999])
    before = rows("run")
    with pytest.raises(InputError, match="truncated"):
        resume("run", "max_steps=240")
    assert path.stat().st_size == 999 and rows("run") == before


def test_a_missing_latest_checkpoint_does_not_restart_the_run():
    before = rows(train("run"))
    Path("run/summary.json").unlink()
    Path("run/checkpoints/latest.pt").unlink()
    with pytest.raises(InputError, match=r"resume=.*best\.pt"):
        resume("run", "max_steps=240")
    assert rows("run") == before
    Path("run/checkpoints/latest.pt").write_bytes(Path("run/checkpoints/best.pt").read_bytes())
    assert rows(resume("run", "max_steps=240"))[: len(before)] == before


def test_auto_and_another_folder_are_changes_too():
    train("run", "algo.alpha=0.2")
    for key in ("algo.alpha=auto", "hydra.run.dir=fork"):
        with pytest.raises(InputError, match="cannot apply"):
            resume("run", key)


def test_a_budget_that_ends_during_the_warm_up_gets_a_warning(caplog):
    train("run")
    assert "nothing was learned" not in caplog.text
    train("short", "max_steps=32")
    assert "nothing was learned" in caplog.text


def test_when_the_mujoco_engine_changes_only_the_episodes_under_way_are_dropped():
    """Pendulum needs neither engine. test_physics.py changes between the real ones."""

    def ages(checkpoint):
        return checkpoint["engine"]["worlds"]["env"]["age"]

    before = latest(train("same", "sim=warp", "checkpoint.replay=true"))
    shutil.copytree("same", "changed")
    same = latest(resume("same", "max_steps=168"))
    changed = latest(resume("changed", "max_steps=168", "sim=mujoco"))
    assert changed["config"]["sim"]["name"] == "mujoco"
    assert ages(same).equal((ages(before) + 1) % 200)
    assert (ages(changed) != ages(same)).all()
    # The one further tick has learned from the replay that was saved.
    assert changed["engine"]["counters"] == same["engine"]["counters"]
    critics = [name for name in before["agent"] if ".critic." in name]
    assert set(critics) & set(differing(before["agent"], changed["agent"]))
    assert not set(critics) & set(differing(same["agent"], changed["agent"]))


def test_repeating_the_lack_of_one_budget_keeps_the_other():
    assert summary(resume(train("run"), "max_seconds=null"))["env_steps"] == 160
