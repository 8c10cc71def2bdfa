"""`algo.memory`."""

import numpy as np
import pytest
import torch
from support.cue import CUE
from support.runs import differing, latest, needs, resume, summary, train, trainer_of
from support.toys import toy

from pql_hydra import InputError, export
from pql_hydra.core.parts import POLICY
from pql_hydra.runs.loading import load_saved

CELLS = ["algo.memory=gru", "algo.memory=lstm"]
STUDENT = ["algo=distill", "algo.teacher=teacher"]


@pytest.mark.parametrize("cell", CELLS)
def test_an_update_remembers_what_the_actor_did_across_episodes_and_rollouts(cell):
    """With no noise, each stored action is the mean that the actor's own state gave."""
    keys = ["algo=ppo", cell, "algo.quiet_start=false", "algo.horizon=7", "mixed_precision=false"]
    engine = trainer_of(*toy("Counter"), *keys).engine
    engine.tick()
    engine.algorithm.explore = lambda obs, noise: engine.algorithm.distribution(obs)[0]
    engine._roll_out()
    engine._after_rollout()
    rollout, learner = engine.rollout, engine.learners[POLICY]
    assert rollout.terminated.any() and rollout.truncated.any()
    assert 0 < rollout.state.any(1).sum() < 8  # some episodes have just begun
    for _ in learner.batches.sample(learner.generator):
        batch = learner.batches.unpack()
        means = engine.algorithm.distribution(engine.algorithm.policy_inputs(batch))[0]
        torch.testing.assert_close(means, batch.action)
        torch.testing.assert_close(batch.mean, batch.action)


def test_the_value_of_a_next_observation_is_that_of_the_next_step():
    engine = trainer_of(*toy("Counter"), "algo=ppo", CELLS[1], "algo.horizon=7").engine
    engine.tick()
    _, memory, next_memory = engine.algorithm._remembered(engine.rollout)
    goes_on = engine.rollout.goes_on()[:-1]
    torch.testing.assert_close(next_memory[:-1][goes_on], memory[1:][goes_on])


@pytest.mark.parametrize("keys", [["algo=ppo", CELLS[0]], [*STUDENT, CELLS[1]]], ids=" ".join)
def test_a_resume_is_exact(keys):
    train("teacher", "algo=ppo", CELLS[0])
    keys = [*keys, "checkpoint.replay=true"]
    whole, half = train("whole", *keys), train("half", *keys, "max_steps=96")
    assert any(".cell." in x for x in differing(latest(whole)["agent"], latest(half)["agent"]))
    assert not differing(latest(whole)["agent"], latest(resume(half, "max_steps=160"))["agent"])


def test_ppo_follows_a_cue_with_memory_and_guesses_without():
    keys = [CUE, "+task.kwargs.delay=2", "algo=ppo", "num_envs=128", "max_steps=20000"]
    keys += ["eval.episodes=200", "algo.average_tau=1", "algo.actor_lr=0.01"]
    assert summary(train("with", *keys, CELLS[0], "algo.memory_size=8"))["eval_return"] > 0.95
    assert 0.35 < summary(train("without", *keys))["eval_return"] < 0.65


@pytest.mark.parametrize(
    ("keys", "highest"), [([], 1e-2), (CELLS[:1], 1e-3), ([CELLS[0], "algo.actor_lr=3e-3"], 3e-3)]
)
def test_a_small_divergence_raises_the_learning_rate_less_with_memory(keys, highest):
    algorithm = trainer_of("algo=ppo", *keys).engine.algorithm
    for _ in range(30):
        algorithm.schedule(1)
    assert algorithm.scheduled()["policy/lr"] == pytest.approx(highest)


def test_init_from_takes_the_cell():
    train("first", "algo=ppo", CELLS[1], "algo.memory_size=5")
    assert load_saved(train("second", "algo=ppo", "init_from=first"), "")[0].state_size == 10


@needs("onnx", "onnxruntime")
@pytest.mark.parametrize("cell", CELLS)
def test_onnx_carries_the_state_as_predict_does(cell):
    import onnxruntime

    run = train("run", "algo=ppo", cell, "algo.quiet_start=false")
    export.main([f"checkpoint={run}"])
    agent, session = load_saved(run, "")[0], onnxruntime.InferenceSession("policy.onnx")
    obs, state = np.ones((3, 3), np.float32), agent.initial_state(3).numpy()
    actions = []
    for step in range(4):
        action, state = session.run(["action", "next_state"], {"obs": obs, "state": state})
        np.testing.assert_allclose(action, agent.predict(obs, reset=step == 0), atol=1e-5)
        actions.append(action[0, 0])
    assert len(set(actions)) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["algo=tqc", CELLS[0]], "algo=distill algo.teacher=RUN algo.memory=gru"),
        (["algo=tqc", "+algo.memory=gru"], "algo=distill algo.teacher=RUN algo.memory=gru"),
        (["algo=ppo", "algo.memory=rnn"], "gru"),
        (["algo=ppo", CELLS[0], "num_envs=1"], "whole environments"),
    ],
)
def test_what_cannot_work_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        train("run", *keys)
