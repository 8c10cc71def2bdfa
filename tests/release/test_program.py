"""A program that follows the docs of release 0.1.0 (commit b62bcaf), and passes on it.

It imports only public names, and changes only by an upgrade step in CHANGELOG.md.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support.runs import command, needs

from pql_hydra import (
    PPO,
    TQC,
    Agent,
    Batch,
    EnvSpec,
    InputError,
    Student,
    evaluate_checkpoint,
    get_algorithm_spec,
    make_env,
    tqc_loss,
    train_sac,
)

PROGRAM = Path(__file__).with_name("program")
HEXAPOD = Path(__file__).parents[2] / "examples/legged/hexapod.xml"
TINY = {"num_envs": 4, "compile": False, "logger": "none", "device": "cpu", "preset": "cpu"}
REPLAY = {"algo.warmup_steps": 16, "algo.batch_size": 8, "topology.replay_capacity": 200}
SHORT = {"eval.episodes": 2, "eval.max_episode_steps": 5, "algo.actor_hidden": [8]}


@pytest.fixture(autouse=True)
def own_package(monkeypatch):
    monkeypatch.syspath_prepend(PROGRAM)


def last_row(run):
    return json.loads(Path(run, "metrics.jsonl").read_text().splitlines()[-1])


@needs("mujoco")
def test_an_algorithm_and_a_task_of_terms_of_the_users_own():
    keys = [f"{key}={value}" for key, value in {**TINY, **REPLAY}.items()]
    keys += ["algo=plain", "task=Pole", "algo.noise_std=0.3", "task.kwargs.terms.effort.weight=0"]
    command("train", "--config-dir", PROGRAM / "cfg", *keys, "max_steps=192", "hydra.run.dir=run")
    row = last_row("run")
    assert row["policy/mean_value_loss"] > 0 and row["task/effort"] == 0 < row["task/episodes"]
    assert row["eval/mean_height"] == pytest.approx(row["eval/mean_upright"])

    command("train", "resume=run", "max_steps=512")
    assert json.loads(Path("run/summary.json").read_text())["value_updates"] > row["value_updates"]
    out, _ = command("evaluate", "checkpoint=run", "episodes=3", "task.kwargs.terms.weigh.range=2")
    result = json.loads(out.splitlines()[-1])
    assert (result["episodes"], result["mean_weigh"]) == (3, 2)


@needs("mujoco")
def test_a_subclass_of_velocity_teaches_a_student():
    robot = {"task.kwargs.model": str(HEXAPOD), "task.kwargs.feet": "foot"}
    own = {"task.target": "lab:Leaning", "task.kwargs.terms.leaning.towards": 1}
    teacher = TQC("Velocity", overrides={**robot, **own, **REPLAY, **SHORT}, **TINY).learn(64)
    assert last_row(teacher.run_dir)["eval/mean_leaning"] == pytest.approx(-2, abs=0.5)
    blind = {"algo.teacher": str(teacher.run_dir), "task.kwargs.terms.velocity": None}
    student = Student(overrides={**blind, **SHORT, "task.history": 2}, **TINY).learn(64)
    assert student.agent.spec.obs_dim == 2 * (teacher.agent.spec.obs_dim - 3)
    assert "mean_footwork" in evaluate_checkpoint(student.run_dir, 2, max_episode_steps=2)


def test_the_managed_agents():
    agent = TQC(task="Pendulum", seed=0, overrides={"algo.gamma": 0.98, **REPLAY, **SHORT}, **TINY)
    agent.learn(max_steps=128)
    agent.save("tqc.pt")
    obs = [1.0, 0.0, 0.0]
    np.testing.assert_array_equal(TQC.load("tqc.pt").predict(obs), agent.predict(obs))
    assert evaluate_checkpoint("tqc.pt", episodes=2)["return_mean"] < 0
    assert (agent.config["algo"]["gamma"], agent.summary["status"]) == (0.98, "finished")

    sac = train_sac("Pendulum", overrides={**REPLAY, **SHORT}, max_steps=64, **TINY)
    assert sac.summary["env_steps"] == 64
    ppo = PPO("Pendulum", overrides={**SHORT, "eval.every_seconds": 1e-6}, **TINY)
    assert ppo.learn(10**6, callbacks=[lambda *_: True]).summary["stopped_by"] == "callback"
    with pytest.raises(InputError):
        TQC("Pendulum", overrides=["algo.gamma=2"])


def test_the_three_layers_in_a_loop_of_the_users_own():
    env = make_env("Pendulum", 8, overrides=["device=cpu"])
    spec = EnvSpec(3, (-2.0,), (2.0,))
    agent = Agent(get_algorithm_spec("tqc").build(spec, actor_hidden=[8], critic_hidden=[8]))
    obs, before = env.reset(0), agent.algorithm.model.get_weights()
    action = agent.algorithm.sample(obs)
    step = env.step(2 * action)
    batch = Batch(obs, action, step.reward, 0.99 * ~step.terminated, step.next_obs)
    assert np.isfinite(agent.algorithm.learn(batch)["value/loss"])
    after = agent.algorithm.model.get_weights()
    assert any((before[name] != after[name]).any() for name in before)

    quantiles = agent.algorithm.model.quantile_values(obs, action)
    assert tqc_loss(quantiles, torch.ones_like(quantiles), 2)["value/loss"] > 0
    agent.save("agent.pt")
    agent.algorithm.model.set_weights(before)
    agent.restore("agent.pt")
    assert all((x == after[name]).all() for name, x in agent.algorithm.model.get_weights().items())
