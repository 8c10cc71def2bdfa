"""A policy's state is carried, and cleared at an episode's end, wherever the policy acts."""

import copy
import io
import itertools

import numpy as np
import pytest
import torch
from support.fake_cuda import FakeCuda
from support.robots import worlds
from support.runs import needs, trainer_of
from support.toys import Counter, toy

from pql_hydra import TD3, InputError, evaluate_checkpoint, export
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.storage.checkpoint import read_checkpoint, write_checkpoint
from pql_hydra.tasks.pendulum import Pendulum
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.teacher import WithTeacher

COUNTING = "algo=td3", "algo.target=support.stateful:Counting"


def saved(path, *overrides):
    trainer = trainer_of(*COUNTING, *overrides)
    write_checkpoint(path, trainer.checkpoint(with_replay=False))
    trainer.close()
    return trainer


@pytest.fixture
def trainer():
    return saved("agent.pt", *toy("Counter"))


def count_in(action):
    """From the units of the task Counter, whose first action spans -1 to 3."""
    return (action[..., 0] - 1) / 2 * 16


@pytest.fixture
def steps(monkeypatch):
    """For each step of the task Counter: the policy's counts, and the true ones."""
    seen, step = [], Counter.step

    def recording(self, action):
        seen.append((count_in(action).tolist(), (self.state[:, 2] + 1).tolist()))
        return step(self, action)

    monkeypatch.setattr(Counter, "step", recording)
    return seen


def assert_counts_each_episode(steps):
    counted, true = zip(*steps)
    assert counted == true
    first = [row[0] for row in true]
    assert max(first) > 1 and first.count(1) > 1


def test_evaluation(trainer, steps):
    evaluate_checkpoint("agent.pt", episodes=6)
    assert_counts_each_episode(steps)


def test_an_evaluation_captured_on_fake_cuda_gives_the_eager_result():
    agent, env, cuda = saved("agent.pt").agent, worlds("Pendulum", 2), FakeCuda()
    env.capturable_with = [env.task.generator]
    with cuda:
        captured = evaluate(agent, env, 0, cuda=cuda, max_steps=8)
    assert cuda.graphs and captured == evaluate(agent, env, 0, max_steps=8)


def test_play(trainer, steps, tmp_path):
    from pql_hydra.viewer.session import Session

    session = Session(
        worlds("Pendulum", 1, *toy("Counter")), tmp_path / "agent.pt", 0, trainer.backend
    )
    for index in range(12):
        session.step()
        if index == 2:  # in the middle of an episode
            session.reset()
    assert_counts_each_episode(steps)


@needs("imageio_ffmpeg")
def test_video(monkeypatch):
    from pql_hydra.viewer import video

    saved("agent.pt")
    torques, step = [], Pendulum.step
    monkeypatch.setattr(Pendulum, "step", lambda self, x: torques.append(float(x)) or step(self, x))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO()))
    monkeypatch.setattr(video, "choose_gl_backend", lambda: False)
    list(itertools.islice(video.frames("agent.pt", 0, ".gif")[0], 4))
    assert torques == [2 * count / 16 for count in (1, 2, 3)]


def test_teacher_also_after_a_reset_and_a_resume(trainer):
    def taught():
        env = worlds("Pendulum", 6, *toy("Counter"))
        return WithTeacher(env, read_checkpoint("agent.pt"), "teacher")

    def check(obs):
        assert (16 * obs[:, -1]).tolist() == (obs[:, 2] + 1).tolist()

    env, resumed, action = taught(), taught(), torch.tensor([[0.0, 0.6]] * 6)
    check(env.reset(0))
    for _ in range(8):
        check(env.step(action).obs)
    resumed.reset(0)
    resumed.load_state_dict(copy.deepcopy(env.state_dict()))
    check(resumed.step(action).obs)
    check(env.reset(0))


def test_an_exploded_episode_is_cleared_too(trainer):
    env, agent = worlds("Pendulum", 1, *toy("Counter", "task.kwargs.explode_at=2")), trainer.agent
    obs, policy_state, explosions = env.reset(0), PolicyState(agent, 1), 0
    for _ in range(8):
        action = policy_state.act(agent, obs, noise=torch.zeros(1, 2))
        assert 16 * action[0, 0] == obs[0, 2] + 1
        step = env.step(agent.to_task_units(action))
        policy_state.follow(step)
        obs, explosions = step.obs, explosions + int(step.bad)
    assert explosions


@pytest.mark.parametrize("deterministic", [True, False])
def test_predict_keeps_the_state_and_must_be_told_of_resets(trainer, deterministic):
    agent, obs = TD3.load("agent.pt"), np.zeros((2, 3))
    with pytest.raises(InputError, match="reset=True"):
        agent.predict(obs, reset=False)
    resets = True, False, [True, False], False
    counts = [count_in(agent.predict(obs, deterministic, reset=x)).tolist() for x in resets]
    assert counts == [[1, 1], [2, 2], [1, 3], [2, 4]]
    with pytest.raises(InputError, match="give reset="):
        agent.predict(obs)
    with pytest.raises(InputError, match="3 values for 2"):
        agent.predict(obs, reset=[True] * 3)
    with pytest.raises(InputError, match="has a state"):
        agent.agent(torch.zeros(2, 3))


@needs("onnx", "onnxruntime")
def test_onnx_takes_the_state_and_gives_the_next(trainer):
    import onnxruntime

    export.main(["checkpoint=agent.pt"])
    session = onnxruntime.InferenceSession("policy.onnx", providers=["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs() + session.get_outputs()]
    assert names == ["obs", "state", "action", "next_state"]
    assert session.get_modelmeta().custom_metadata_map["state_size"] == "2"
    obs, state = np.full((3, 3), 0.5, "float32"), np.zeros((3, 2), "float32")
    for count in (1, 2, 3):
        action, state = session.run(None, {"obs": obs, "state": state})
        assert count_in(action).tolist() == [count] * 3
        assert state.tolist() == [[count, count / 2]] * 3
