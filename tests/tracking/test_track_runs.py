"""A Track run keeps its clips, and takes them to its ONNX file."""

import ctypes.util
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.clips import frames, track, turned, write
from support.robots import HUMANOID, HUMANOID_FILE
from support.runs import ROOT, config_of, differing, latest, needs, resume, train

from pql_hydra import TQC, Agent, InputError, evaluate_checkpoint, export, get_algorithm_spec
from pql_hydra.storage.checkpoint import write_checkpoint

pytestmark = needs("mujoco", "scipy")
BRIEF = ["task=Track", *HUMANOID, "eval.episodes=0", "checkpoint.replay=true"]


def evaluated(run, *overrides):
    return evaluate_checkpoint(run, 2, max_episode_steps=5, overrides=overrides)


def test_a_run_goes_on_exactly_after_its_clips_have_changed(caplog):
    write(frames(0, 1), "clips/a.csv")
    write(frames(4, 5), "clips/b.csv")
    keys = [*BRIEF, "task.kwargs.motion=clips"]
    whole, run = train("whole", *keys, "max_steps=400"), train("run", *keys, "max_steps=320")
    before = evaluated(run)
    write(frames(7, 8), "clips/c.csv")
    assert evaluated(run) == before and "clips has changed" in caplog.text
    assert evaluated(run, "task.kwargs.motion=clips/c.csv") != before
    shutil.rmtree("clips")
    assert evaluated(run, f"task.kwargs.model={HUMANOID_FILE}") == before
    assert len(list(Path(config_of(f"init_from={run}").task.kwargs["motion"]).glob("*.csv"))) == 2
    TQC.load(run, run_dir="continued").learn(max_steps=80)
    Path(run, "model", HUMANOID_FILE.name).unlink()  # which the resume mends
    resume(run, "max_steps=400")
    for other in (run, "continued"):
        assert not differing(latest(whole)["agent"], latest(other)["agent"])
    shutil.rmtree(run)
    assert evaluated("continued") == evaluated(whole)


def test_a_run_that_has_lost_its_copy_takes_no_other_clip_for_it():
    keys = [f"task.kwargs.motion={write(frames(0, 1))}", "task.kwargs.end_time=0.3"]
    run = train("run", *BRIEF, *keys, "max_steps=8")
    shutil.rmtree(Path(run, "model/_motion"))
    Path("clip.csv").rename("moved.csv")
    write(frames(7, 8))
    for use in (evaluated, lambda run: resume(run, "max_steps=16")):
        with pytest.raises(InputError, match="not the motion that it was trained on"):
            use(run)
    resume(run, "max_steps=16", "task.kwargs.motion=moved.csv")
    assert Path(run, "model/_motion/moved.csv").exists()
    other = ["task.kwargs.motion=clip.csv"]
    assert "end_time" not in config_of(f"init_from={run}", *other).task.kwargs
    other.append("task.kwargs.terms.strayed=null")
    assert evaluate_checkpoint(run, 1, overrides=other)["length_mean"] == 50


@needs("onnx", "onnxruntime")
def test_the_deployment_example_follows_the_clip_as_the_task_does(capsys, monkeypatch):
    keys = ["task.randomize=false", "task.history=2", "task.kwargs.terms.strayed=null"]
    env = track(write(turned(frames(4.2, 4.7), 2.0)), *keys, count=1)
    agent = Agent(get_algorithm_spec("td3").build(env.spec, actor_hidden=[16], critic_hidden=[4]))
    for weight in agent.parameters():  # which make it sensitive to every column
        weight.data = 0.1 * torch.randn(weight.shape)
    keys += ["task=Track", *HUMANOID, "task.kwargs.motion=clip.csv", "algo=td3", "preset=cpu"]
    config = config_of(*keys, "algo.actor_hidden=[16]")
    write_checkpoint("agent.pt", {**agent.checkpoint(), "config": config.model_dump()})
    export.main(["checkpoint=agent.pt", "out_model=robot.mjb"])
    Path("clip.csv").unlink()

    example = runpy.run_path(str(ROOT / "examples/deploy/run_policy.py"))
    policy, seen = example["Policy"]("policy.onnx"), []
    run = policy.run
    policy.run = lambda obs: (seen.append(obs[0]), run(obs))[1]
    robot = example["Simulation"]("robot.mjb", policy.meta)
    error = example["clip_episode"](robot, policy, policy.meta["clips"][0])
    env.env.run_info.evaluating = True
    obs, errors = env.reset(0), []
    for theirs in seen:
        np.testing.assert_allclose(theirs, env.spec.policy_obs(obs)[0], atol=0.02)
        step = env.step(torch.from_numpy(agent.predict(obs)))
        obs = step.obs
        errors.append(float(step.info["pose_error"]))
    assert step.truncated and error == pytest.approx(np.mean(errors), rel=0.01)
    monkeypatch.setattr("sys.argv", ["run_policy.py", "policy.onnx", str(HUMANOID_FILE)])
    example["main"]()
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert result["mean_pose_error"] == pytest.approx(error, rel=0.2)


@needs("imageio_ffmpeg")
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libOSMesa")
def test_a_video_shows_the_clip_beside_the_robot():
    from PIL import Image

    run = train("run", *BRIEF, f"task.kwargs.motion={write(frames(0, 0.3))}", "max_steps=8")
    evaluate_checkpoint(run, 1, video="clip.gif")
    red, green, blue = np.asarray(Image.open("clip.gif").convert("RGB"), int).transpose(2, 0, 1)
    robot, clip = np.nonzero(red > blue + 50)[1], np.nonzero(green > np.maximum(red, blue) + 25)[1]
    assert robot.mean() + 40 < clip.mean()
