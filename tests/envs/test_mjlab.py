"""The real mjlab, which needs an environment of its own: make test-mjlab."""

import json

import pytest
import torch
from support.runs import config_of, latest, needs, resume, rows, small, train

from pql_hydra import InputError, evaluate_checkpoint, export, make_env
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of

pytestmark = needs("mjlab")
GO1 = ["task.id=Mjlab-Velocity-Flat-Unitree-Go1", "task.kwargs.episode_length_s=0.1"]
CARTPOLE = ["task.id=Mjlab-Cartpole-Balance", "task.kwargs.episode_length_s=0.25"]


def test_a_time_out_has_the_observation_that_a_longer_episode_has_there():
    short, long = (make_env("mjlab", 3, overrides=keys) for keys in (CARTPOLE, CARTPOLE[:1]))
    for _ in range(short.max_episode_steps):
        ended, going = (env.step(torch.full((3, 1), 0.5)) for env in (short, long))
    assert ended.truncated.all() and ended.valid.all() and not going.truncated.any()
    torch.testing.assert_close(ended.next_obs, going.next_obs)
    assert (ended.obs - ended.next_obs).abs().amax(1).min() > 0.1


def rough_go1(evaluating):
    keys = ["task=mjlab", "task.id=Mjlab-Velocity-Rough-Unitree-Go1", *GO1[1:]]
    config = config_of(*small(*keys))
    return build_env(backend_of(config.task, config.sim), 8, "cpu", secondary=evaluating)


def conditions(env):
    lab = env.env.lab
    speeds = lab.command_manager.get_term("twist").cfg.ranges.lin_vel_x
    return lab.scene.terrain.terrain_levels.tolist(), lab.scene.env_origins.tolist(), speeds


def test_every_evaluation_starts_alike():
    env = rough_go1(evaluating=True)
    first, start = env.reset(0), conditions(env)
    env.env.lab.common_step_counter = 10**6  # as after many evaluations
    for _ in range(6):
        env.step(torch.zeros(8, 12))
    again = env.reset(0)
    assert conditions(env) == start and any(start[0])
    torch.testing.assert_close(again, first)


def test_a_resume_keeps_the_curricula():
    env, levels = rough_go1(evaluating=False), [2, 0, 1, 2, 0, 1, 2, 2]
    env.load_lasting_state({"steps": 10**6, "terrain_levels": levels}, 8 * 10**6)
    env.reset(0)
    assert env.lasting_state() == {"steps": 10**6, "terrain_levels": levels}
    assert conditions(env)[2] == (-2, 3)
    scene = env.env.lab.scene
    assert (scene["robot"].data.root_link_pos_w - scene.env_origins).abs().max() < 1


def test_our_own_tasks_ask_for_another_environment():
    with pytest.raises(InputError, match=r"has 3\..*mjlab pins that.*python -m venv"):
        config_of("task=Ant")


def test_a_torque_task_asks_for_its_bounds():
    with pytest.raises(InputError, match=r"task\.action_low"):
        train("run", "task=mjlab", *CARTPOLE)


@pytest.mark.parametrize("algo", ["tqc", "ppo"])
def test_go1_trains_resumes_evaluates_and_exports(algo):
    import onnx

    run = resume(train("run", "task=mjlab", *GO1, f"algo={algo}"), "max_steps=224")
    assert latest(run)["engine"]["lasting"] == {"steps": 28}
    assert "eval/mean_track_linear_velocity" in rows(run)[-1]
    assert evaluate_checkpoint(run, 2)["length_mean"] == 5
    export.main([f"checkpoint={run}"])
    meta = {x.key: json.loads(x.value) for x in onnx.load("policy.onnx").metadata_props}
    assert len(meta["joint_names"]) == len(meta["action_scale"]) == 12
    assert meta["control_dt"] == 0.02 and 1 < min(meta["action_high"]) < 20
    assert "projected_gravity" in [term["name"] for term in meta["observation_layout"]]
