import ctypes.util
from pathlib import Path

import numpy as np
import pytest
from support.runs import ALGOS, command, needs, program, small, train
from support.toys import toy
from support.wandb_files import wandb_runs

from pql_hydra import InputError, evaluate_checkpoint, export, train_sac, train_td3, train_tqc

OBS = np.random.default_rng(0).normal(100, 50, (37, 4)).astype("float32")


def trained_on_offset_observations(algo):
    function = {"sac": train_sac, "tqc": train_tqc}.get(algo, train_td3)
    return function(
        overrides=small(
            f"algo={algo}", *toy("Offset"), "algo.actor_lr=0.01", "algo.average_tau=0.5"
        )
    )


def onnx_actions(obs):
    import onnxruntime

    session = onnxruntime.InferenceSession("policy.onnx", providers=["CPUExecutionProvider"])
    assert [x.name for x in session.get_inputs() + session.get_outputs()] == ["obs", "action"]
    return session.run(None, {"obs": obs})[0]


@needs("onnx", "onnxruntime")
@pytest.mark.parametrize("algo", ALGOS)
def test_onnx_gives_the_trainers_actions_at_any_batch_size(algo):
    agent = trained_on_offset_observations(algo)
    export.main([f"checkpoint={agent.run_dir}"])
    for obs in (OBS, OBS[:1], 1e6 * OBS):
        actions = onnx_actions(obs)
        np.testing.assert_allclose(actions, agent.predict(obs), atol=1e-5)
        assert (actions >= [-1, 0.5]).all() and (actions <= [3, 0.75]).all()
    model = pytest.importorskip("onnx").load("policy.onnx")
    assert model.ir_version <= 8 and model.opset_import[0].version <= 18  # for onnxruntime 1.16
    assert b".py" not in Path("policy.onnx").read_bytes()
    assert onnx_actions(OBS)[:, 0].std() > 0.01  # not saturated, so the normaliser is inside


@needs("onnx", "onnxruntime")
def test_a_fresh_process_gets_the_same_actions_from_checkpoint_and_export():
    agent = trained_on_offset_observations("tqc")
    agent.save("my agent.pt")
    np.save("obs", OBS)
    program(
        "-c",
        "import numpy as n, pql_hydra as p\n"
        "n.save('got', p.TQC.load('my agent.pt').predict(n.load('obs.npy')))",
    )
    command("export", "checkpoint=my agent.pt", "out=policy.onnx")
    for actions in (np.load("got.npy"), onnx_actions(OBS)):
        np.testing.assert_allclose(actions, agent.predict(OBS), atol=1e-5)


def test_export_and_video_refuse_a_name_that_could_overwrite_a_checkpoint():
    with pytest.raises(InputError, match=r"\.onnx"):
        export.main(["checkpoint=run", "out=run/checkpoints/latest.pt"])
    with pytest.raises(InputError, match=r"\.mp4"):
        evaluate_checkpoint(train("run"), video="run/checkpoints/latest.pt")


@needs("imageio_ffmpeg", "mujoco")
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libOSMesa")
def test_a_video_shows_the_robot_in_the_middle_without_a_display(monkeypatch):
    from PIL import Image, ImageSequence

    monkeypatch.delenv("DISPLAY", raising=False)
    run = train("run", "task=Ant", "eval.episodes=0")
    evaluate_checkpoint(run, episodes=1, max_episode_steps=10, video="ant.gif")
    frames = [
        np.asarray(frame.convert("RGB"), int)
        for frame in ImageSequence.Iterator(Image.open("ant.gif"))
    ]
    assert len(frames) > 3 and (frames[0] != frames[-1]).any()
    for frame in frames:
        _, columns = np.nonzero(frame[..., 0] > frame[..., 2] + 50)  # the orange of the body
        assert abs(columns.mean() - 160) < 30


@needs("imageio_ffmpeg")
def test_an_evaluation_video_reaches_wandb():
    import imageio_ffmpeg

    (run,) = wandb_runs(train("run", "logger=wandb", "logger.video=true"))
    assert any(key.startswith("eval/video") for row in run.rows for key in row)
    assert imageio_ffmpeg.count_frames_and_secs(Path("run/videos/160.mp4")) == (200, 10)
