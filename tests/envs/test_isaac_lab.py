"""The Isaac Lab adapter, against a fake. None of this has met the real one."""

import pytest
import torch
from support.runs import latest, resume, train

from pql_hydra import InputError, make_env
from pql_hydra.envs.conformance import check_env

fake = pytest.importorskip("support.fake_isaac_lab")


def worlds(monkeypatch, version, *keys):
    return make_env("isaaclab", 2, overrides=[*fake.install(monkeypatch, version)[1:], *keys])


@pytest.mark.parametrize("version", [2, 3])
def test_a_time_out_has_its_true_last_observation_or_is_no_transition(version, monkeypatch):
    env = worlds(monkeypatch, version, "task.kwargs.rewards.alive.weight=2")
    steps = [env.step(torch.zeros(2, 2)) for _ in range(6)]
    assert [step.reward.tolist() for step in steps] == [
        [2, 2],
        [4, 4],
        [6, 6],
        [8, 2],
        [10, 4],
        [2, 6],
    ]
    fall, after, time_out = steps[2:5]
    assert fall.terminated.tolist() == [False, True] and fall.valid.all()
    assert torch.equal(after.obs, after.next_obs) and time_out.obs[0, 2] == 0
    assert time_out.truncated.tolist() == [True, False]
    assert time_out.valid.tolist() == [version == 3, True]
    if version == 3:
        assert time_out.next_obs[:, 2:].tolist() == [[5, 5], [2, 2]]
    assert not check_env(env, 20, 10).problems


def test_an_exploded_world_is_dropped_and_reset(monkeypatch):
    env = worlds(monkeypatch, 3, "task.kwargs.explode_at=1")
    steps = [env.step(torch.zeros(2, 2)) for _ in range(3)]
    assert [bool(step.bad[0]) for step in steps] == [True, True, False]
    assert steps[2].next_obs[0, 2] == 1


@pytest.mark.parametrize("version", [2, 3])
def test_bounds_come_from_joint_limits_or_a_key(version, monkeypatch):
    spec = worlds(monkeypatch, version).spec
    assert (spec.action_low, spec.action_high) == ((-3, -4), (3, 4))
    assert (spec.facts["joint_names"], spec.facts["default_pose"]) == (["hip", "knee"], [0.5, -1])
    keys = [*fake.install(monkeypatch, version), "task.kwargs.torques=true", "eval.episodes=0"]
    with pytest.raises(InputError, match=r"not finite.*task\.action_low"):
        train("run", *keys)
    train(
        "run",
        *keys,
        "task.action_low=-1",
        "task.action_high=1",
        f"algo={'ppo' if version == 2 else 'sac'}",
    )
    assert latest(resume("run", "max_steps=192"))["engine"]["lasting"] == {"steps": 24}


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("task.id=Isaac-Countr", "mean Isaac-Counter"),
        ("task.kwargs.rewards.alve.weight=1", "mean alive"),
    ],
)
def test_a_wrong_name_gets_the_nearest(key, message, monkeypatch):
    with pytest.raises(InputError, match=message):
        worlds(monkeypatch, 3, key)
