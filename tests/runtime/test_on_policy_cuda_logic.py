"""As test_cuda_logic.py, for the on-policy engine. It shows nothing about real kernels."""

import importlib

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import config_of, differing, small, train, trained_weights, trainer_of

from pql_hydra import Agent, get_algorithm_spec
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import History
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.on_policy import OnPolicyEngine
from pql_hydra.runtime.streams import StreamExecutor
from pql_hydra.tasks.pendulum import Pendulum
from pql_hydra.training.teacher import WithTeacher

TINY = ["algo.horizon=2", "algo.epochs=1", "algo.lr_decay_updates=9"]
KEYS = {"ppo": ["algo=ppo", *TINY], "distill": ["algo=distill", "algo.teacher=teacher", *TINY]}
KEYS["ppo with memory"] = [*KEYS["ppo"], "algo.memory=lstm"]


def on_fake_streams(algo, graphs=True):
    trainer, cuda = trainer_of(*KEYS[algo], "task.history=2"), FakeCuda()
    engine, worlds = trainer.engine, trainer.env.env
    engine.env.capturable_with = worlds.capturable_with = [worlds.task.generator]  # as on a GPU
    captured = engine.capturable() if graphs else {}
    engine.executor = StreamExecutor(engine.devices(), engine.edges, captured, True, cuda)
    return trainer, cuda


@pytest.mark.parametrize("algo", KEYS)
def test_replayed_graphs_have_no_race_and_equal_serial_and_threaded_runs(algo):
    if algo == "distill":
        train("teacher", "max_steps=8", "eval.episodes=0", "algo.quiet_start=false")
    (trainer, cuda), (eager, other) = on_fake_streams(algo), on_fake_streams(algo, graphs=False)
    with cuda:
        weights = trained_weights(trainer, 5)
    with other:
        assert not differing(weights, trained_weights(eager, 5))
    assert not cuda.races and len(cuda.graphs) == 1 + len(trainer.engine.learners)
    serial, threaded = (trainer_of(*KEYS[algo], f"topology={x}") for x in ("serial", "pql"))
    assert not differing(trained_weights(serial, 5), trained_weights(threaded, 5))


def test_deleting_a_wait_between_the_actor_and_a_learner_makes_a_race():
    trainer, cuda = on_fake_streams("ppo", graphs=False)
    with cuda:
        trained_weights(trainer, 2)
        for skipped in range(1, 5):
            cuda.waits, cuda.skipped_wait = 0, skipped
            trainer.engine.tick()
            assert cuda.waits == 4 and cuda.races
            trainer.engine.executor.drain()
            cuda.races.clear()


@pytest.mark.parametrize("algo", KEYS)
def test_a_tick_runs_on_the_meta_device_so_it_reads_no_value(algo, monkeypatch):
    meta, config = torch.device("meta"), config_of(*small(*KEYS[algo]))
    teacher = trainer_of().checkpoint(False)
    importlib.import_module("torch._dynamo")  # meta kernels import it, and it needs the real class
    generator = torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
    env = History(TaskEnv(Pendulum(8, meta), 1e4), 2)
    agent = Agent(get_algorithm_spec(algo.split()[0]).build(env.spec, **config.algo)).to(meta)
    env = WithTeacher(env, teacher, "") if algo == "distill" else env
    engine = OnPolicyEngine(agent, env, "serial", EngineOptions(reward_scale="auto"))
    for _ in range(3):
        engine.tick()
    assert engine.counters.policy_updates == 4
    with pytest.raises((RuntimeError, NotImplementedError)):
        engine.collect()
