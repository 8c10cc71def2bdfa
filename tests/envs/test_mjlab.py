"""The real mjlab, which needs an environment of its own: make test-mjlab."""

import json

import pytest
import torch
from support.runs import latest, needs, resume, rows, train

from pql_hydra import InputError, evaluate_checkpoint, export, make_env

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
