"""The Isaac Lab adapter, against a fake. None of this has met the real one."""

import json

import pytest
import torch
from support.runs import config_of, latest, needs, python, resume, small, train

from pql_hydra import InputError, export, make_env
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.conformance import check_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.training.evaluation import evaluate

fake = pytest.importorskip("support.fake_isaac_lab")


def worlds(monkeypatch, version, *keys):
    return make_env("isaaclab", 2, overrides=[*fake.install(monkeypatch, version)[1:], *keys])


def evaluation_env(monkeypatch, version, *keys):
    """In this process, as the fake is."""
    config = config_of(*small(*fake.install(monkeypatch, version), *keys))
    backend = backend_of(config.task, config.sim)
    backend.evaluating = True
    return guarded(backend, lambda: backend.make(2, "cpu"), 0)


def rest(obs):
    return torch.zeros(len(obs), 2)


# Forks for each ending, so that torch is imported once.
ENDINGS = """
import json, os, signal, sys
import pytest
from support import fake_isaac_lab
from support.runs import config_of, small
from pql_hydra import InputError, TrainingError
from pql_hydra.cli.command import run_command
from pql_hydra.envs.registry import backend_of

def throw(error):
    raise error

endings = {
    "finished": lambda: run_command(lambda _: 0),
    "failed": lambda: run_command(lambda _: throw(TrainingError("failed"))),
    "refused": lambda: run_command(lambda _: throw(InputError("refused"))),
    "interrupted": lambda: run_command(lambda _: throw(KeyboardInterrupt())),
    "uncaught": lambda: throw(KeyError()),
    "terminated": lambda: os.kill(os.getpid(), signal.SIGTERM),
}
config, statuses = None, {}
for version in (2, 3):
    keys = fake_isaac_lab.install(pytest.MonkeyPatch(), version, with_kit=True)
    config = config or config_of(*small(*keys))
    for name, end in endings.items():
        if not os.fork():
            backend_of(config.task, config.sim).make(2, "cpu")
            end()
        status = os.wait()[1]
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        statuses.setdefault(name, []).append(code)
print(json.dumps(statuses))
"""


def test_the_exit_status_survives_kit():
    *printed, statuses = python("-c", ENDINGS).splitlines()
    assert json.loads(statuses) == {
        "finished": [0, 0],
        "failed": [1, 1],
        "refused": [2, 2],
        "interrupted": [130, 130],
        "uncaught": [1, 1],
        "terminated": [-15, -15],
    }
    assert printed == ["Kit closed"] * 2


def test_physics_and_presets_can_be_chosen(monkeypatch):
    keys = ["task.kwargs.physics=newton_mjwarp", "task.kwargs.presets=[rgb,inference]"]
    cfg = worlds(monkeypatch, 3, *keys).env.lab.cfg
    assert cfg.selected == ["physics=newton_mjwarp", "presets=rgb,inference"]
    with pytest.raises(InputError, match="physics=newtn: No such presets"):
        worlds(monkeypatch, 3, "task.kwargs.physics=newtn")
    with pytest.raises(InputError, match=r"task\.kwargs\.physics needs .* 3\.0"):
        worlds(monkeypatch, 2, keys[0])


def test_a_time_out_with_a_stale_history_is_no_transition(monkeypatch):
    env = worlds(monkeypatch, 3, "task.kwargs.critic_history=2")
    _, _, fall, _, time_out = (env.step(torch.zeros(2, 2)) for _ in range(5))
    assert fall.terminated.tolist() == [False, True] and fall.valid.all()
    assert time_out.truncated.tolist() == [True, False]
    assert time_out.valid.tolist() == [False, True]


@pytest.mark.parametrize(("version", "history"), [(2, 0), (3, 2)])
def test_evaluation_counts_the_reward_of_a_time_out(version, history, monkeypatch):
    env = evaluation_env(monkeypatch, version, f"task.kwargs.critic_history={history}")
    assert evaluate(rest, env, 0)["return_mean"] == (15 + 6) / 2


def test_every_evaluation_has_the_first_stage_of_the_curricula(monkeypatch):
    env = evaluation_env(monkeypatch, 3, "task.kwargs.rough=true")
    env.set_run_steps(10**6)
    evaluate(rest, env, 0)
    env.reset(0)
    lab = env.env.lab
    assert lab.curriculum_manager.stage == lab.common_step_counter == 0
    assert not lab.scene.terrain.terrain_levels.any()


def test_a_resume_keeps_the_curricula_and_they_go_on(monkeypatch):
    before, after = (worlds(monkeypatch, 3, "task.kwargs.rough=true") for _ in range(2))
    for _ in range(9):
        before.step(torch.zeros(2, 2))
    after.load_lasting_state(before.lasting_state(), 18)
    after.reset(0)
    lab = after.env.lab
    assert lab.scene.terrain.terrain_levels.tolist() == [1, 3]
    assert lab.scene.terrain.env_origins[:, 0].tolist() == [8, 24]
    assert lab.curriculum_manager.stage == 2
    for _ in range(3):
        after.step(torch.zeros(2, 2))
    assert lab.scene.terrain.terrain_levels.tolist() == [1, 4]


def test_a_large_reward_or_privileged_column_is_no_explosion(monkeypatch):
    keys = ["task.kwargs.rewards.alive.weight=1e6", "task.kwargs.critic_scale=1e6"]
    step = worlds(monkeypatch, 3, *keys).step(torch.zeros(2, 2))
    assert not step.bad.any() and step.reward.min() == step.next_obs[:, 3].min() == 1e6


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
    refill = 0 if version == 2 else 7
    assert latest(resume("run", "max_steps=192"))["engine"]["lasting"] == {"steps": 24 + refill}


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


@needs("onnx", "onnxruntime")
def test_the_export_clips_where_the_task_clipped_its_targets(monkeypatch):
    import onnxruntime

    clip = "task.kwargs.clip=[[1,1.5],[-100,100]]"  # the hip's target is 0.5 + 0.5 * action
    train("run", *fake.install(monkeypatch, 3), clip, "eval.episodes=0", "max_steps=8")
    export.main(["checkpoint=run"])
    session = onnxruntime.InferenceSession("policy.onnx")
    meta = {key: json.loads(x) for key, x in session.get_modelmeta().custom_metadata_map.items()}
    assert (meta["action_low"], meta["action_high"]) == ([1, -4], [2, 4])
    action, unclipped = session.run(None, {"obs": torch.zeros(1, 3).numpy()})
    assert unclipped[0, 0] < action[0, 0] == 1 and unclipped[0, 1] == action[0, 1]
    assert [term["name"] for term in meta["observation_layout"]] == ["counters", "unclipped_action"]
