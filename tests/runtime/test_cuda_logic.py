"""The CUDA path's logic, on a CPU. These tests show nothing about real kernels or drivers."""

import gc
import importlib

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import ALGOS, config_of, differing, small, trained_weights, trainer_of
from support.trace import Trace

from pql_hydra import Agent, get_algorithm_spec
from pql_hydra.core.parts import ACTOR, POLICY, VALUE
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.runtime.capture import capture, outside_capture
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.executors import SerialExecutor
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.runtime.streams import StreamExecutor
from pql_hydra.tasks.cartpole import Cartpole
from pql_hydra.tasks.pendulum import Pendulum
from pql_hydra.training.evaluation import evaluate

PQL_D = "ddpg algo.critic_head=categorical"
# The actor's, the value learner's and the policy learner's GPU.
PLACEMENTS = {"one": (0, 0, 0), "two": (0, 1, 1), "three": (0, 1, 2)}


def on_fake_streams(placement, *overrides, graphs=True, concurrent=True, default=False):
    trainer, cuda = trainer_of(*overrides), FakeCuda()
    actor, value, policy = PLACEMENTS[placement]
    devices = {"value_device": f"cpu:{value}", "policy_device": f"cpu:{policy}"}
    topology = trainer.config.topology.model_copy(update=devices)
    if graphs and not default:
        trainer.env.capturable_with = [trainer.env.task.generator]  # as on a GPU
    trainer.engine = engine = PQLEngine(
        trainer.agent, trainer.env, topology, EngineOptions(reward_scale="auto")
    )
    indices = {
        ACTOR: actor,
        VALUE: value,
        POLICY: policy,
        **{name: int(name[-1]) for name in engine.rings},
    }
    generators = engine.capturable() if graphs else {}
    devices = {role: torch.device("cuda", index) for role, index in indices.items()}
    engine.executor = StreamExecutor(devices, engine.edges, generators, concurrent, cuda, default)
    return trainer, cuda


@pytest.mark.parametrize(
    ("algo", "placement", "concurrent"),
    [
        *((algo, "one", True) for algo in ALGOS),
        (PQL_D, "one", True),
        ("tqc", "one", False),
        ("tqc", "two", True),
        ("tqc", "three", True),
    ],
)
def test_streams_and_graphs_have_no_race_and_give_the_serial_result(algo, placement, concurrent):
    keys = [*f"algo={algo}".split(), "topology.sync_interval=2", "algo.lr_decay_updates=30"]
    trainer, cuda = on_fake_streams(placement, *keys, concurrent=concurrent)
    serial, _ = on_fake_streams(placement, *keys)
    serial.engine.executor = SerialExecutor()
    with cuda:
        trained_weights(trainer, 8)
        with trainer.engine.paused():
            trainer.engine.collect()
        weights = trained_weights(trainer, 8)
    assert not cuda.races
    assert len({graph.stream for graph in cuda.graphs}) == 3
    assert len({graph.pool for graph in cuda.graphs}) == 3
    assert len(trainer.engine.rings) == len(set(PLACEMENTS[placement][1:]))
    assert not differing(weights, trained_weights(serial, 16))


def test_the_actors_work_is_one_launch():
    trainer, cuda = on_fake_streams("one", "topology.sync_interval=100")
    stream, launches = trainer.engine.executor.streams[ACTOR], []
    with cuda:
        for _ in range(7):
            cuda.launches.clear()
            trainer.engine.tick()
            launches.append(cuda.launches[stream])
    assert launches[4] > 100 and launches[6] == 2  # the exchange sets the discount


@pytest.mark.parametrize("task", [Pendulum, Cartpole])
def test_a_captured_evaluation_gives_the_eager_result_with_one_launch_a_step(task, monkeypatch):
    monkeypatch.setattr(task, "max_episode_steps", 20)
    env, cuda = TaskEnv(task(3, torch.device("cpu")), 1e4), FakeCuda()
    env.capturable_with = [env.task.generator]
    launches = []

    def policy(obs):
        return obs[:, :1].sign()

    with cuda:
        found = evaluate(
            policy, env, 0, lambda _: launches.append(sum(cuda.launches.values())), cuda
        )
    assert launches[4] - launches[3] == 1
    assert found == evaluate(policy, env, 0)


def test_a_simulators_own_graph_runs_between_the_captured_parts():
    cuda, value = FakeCuda(), torch.ones(())

    def job():
        value.add_(1)
        outside_capture(lambda: value.mul_(10))
        value.add_(2)

    with cuda:
        replay = capture(job, [], cuda.Stream(), "cuda:0", cuda)
        assert value == 1 and gc.isenabled()
        replay()
    assert value == 22 and [graph.pool for graph in cuda.graphs] == [cuda.graphs[0].pool] * 2


def test_an_actor_on_the_default_stream_has_no_race():
    trainer, cuda = on_fake_streams("one", default=True)
    assert trainer.engine.executor.streams[ACTOR] is cuda.current
    with cuda:
        trained_weights(trainer, 8)
    assert not cuda.races


@pytest.mark.parametrize(("placement", "waits"), [("one", 16), ("three", 18)])
def test_deleting_any_wait_makes_a_race(placement, waits, monkeypatch):
    trainer, cuda = on_fake_streams(placement, "topology.value_updates_per_tick=1", graphs=False)
    monkeypatch.setattr("pql_hydra.runtime.pql.REFRESH_EVERY", 1000)  # the next test has its wait
    with cuda:
        for _ in range(7):
            trainer.engine.tick()
        for skipped in range(1, waits + 1):
            cuda.skipped_wait = None
            trainer.engine.tick()
            assert not cuda.races
            cuda.waits, cuda.skipped_wait = 0, skipped
            trainer.engine.tick()
            assert cuda.waits == waits
            assert cuda.races, f"wait {skipped} guards nothing"
            trainer.engine.executor.drain()
            cuda.races.clear()


def test_the_learners_take_turns_with_the_solver_and_need_the_wait_for_it(monkeypatch):
    monkeypatch.setattr("pql_hydra.runtime.pql.REFRESH_EVERY", 1)
    trainer, cuda = on_fake_streams("one", "algo.optimizer=soap", graphs=False)
    with cuda:
        trained_weights(trainer, 7)
        assert cuda.solver_handles and not cuda.races
        trainer.engine.executor.factorise = lambda role, job: job()
        trainer.engine.tick()
    assert {race[0] for race in cuda.races} == {torch.ops.aten.linalg_qr.default}


def test_the_host_runs_at_most_two_ticks_ahead():
    trainer, cuda = on_fake_streams("one", graphs=False)
    stream, marks = trainer.engine.executor.streams[ACTOR], []
    with cuda:
        for _ in range(10):
            trainer.engine.tick()
            marks.append(stream.clock[stream])
    assert cuda.host[stream] == marks[-3]


@pytest.mark.parametrize(
    ("algo", "task"), [*((algo, Pendulum) for algo in [*ALGOS, PQL_D]), ("tqc", Cartpole)]
)
def test_a_tick_runs_on_the_meta_device_so_it_reads_no_value(algo, task, monkeypatch):
    meta, config = torch.device("meta"), config_of(*small(*f"algo={algo}".split()))
    importlib.import_module("torch._dynamo")  # meta kernels import it, and it needs the real class
    generator = torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
    env = TaskEnv(task(8, meta), 1e4)
    agent = Agent(get_algorithm_spec(config.algo["name"]).build(env.spec, **config.algo)).to(meta)
    engine = PQLEngine(agent, env, config.topology, EngineOptions(reward_scale="auto"))
    # torch has no meta kernel for fused Adam with a tensor as its rate.
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *args, **kwargs: None)
    for _ in range(6):
        engine.tick()
    assert engine.counters.value_updates == 4
    with pytest.raises((RuntimeError, NotImplementedError)):  # as any read in a tick would have
        engine.collect()


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("role", [VALUE, POLICY])
def test_consecutive_ticks_have_the_same_operations_scalars_and_addresses(algo, role):
    trainer, traces = trainer_of(f"algo={algo}"), []
    for ticks in (5, 1, 20):
        trained_weights(trainer, ticks)
        with Trace() as trace:
            trainer.engine.learners[role].work()
        traces.append(trace)
    assert len(traces[0].operations) > 50
    assert traces[0].operations == traces[1].operations == traces[2].operations
