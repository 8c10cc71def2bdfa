"""What only a real GPU can show. Each body also runs on the CPU, most on support/fake_cuda.py, with
fewer cases and ticks. That checks the tests, and shows nothing about kernels or drivers."""

import contextlib
from types import SimpleNamespace

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.robots import HEXAPOD
from support.runs import (
    ALGOS,
    command,
    config_of,
    differing,
    latest,
    needs,
    resume,
    small,
    summary,
    train,
    trained_weights,
    trainer_of,
)

from pql_hydra import TQC
from pql_hydra.core.parts import ACTOR, POLICY, VALUE
from pql_hydra.runtime import capture
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.modes import warm_up
from pql_hydra.training.trainer import Trainer

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
TERMS = ["task=Velocity", *HEXAPOD]


def cases(names, on_cpu, on_gpu):
    """Each case is a tuple of values for `names`."""
    rows = [pytest.param("cpu", *case) for case in on_cpu]
    rows += [pytest.param("cuda", *case, marks=pytest.mark.gpu) for case in on_gpu]
    return pytest.mark.parametrize(("device", *names), rows)


@pytest.fixture
def gpu(device, monkeypatch):
    """The GPU or its stand-in. A test's ticks go inside `with gpu.running`."""
    if device == "cuda":
        cuda, running, ticks = torch.cuda, contextlib.nullcontext(), 30
    else:
        cuda = running = FakeCuda().stand_in(monkeypatch)
        ticks = 4

    def keys(*overrides):
        if device == "cuda":
            return ["device=cuda", *overrides]
        quick = ["algo.warmup_steps=8", "algo.n_step=1"]
        if "algo=ppo" in overrides:
            quick = ["algo.horizon=2", "algo.epochs=1"]
        return ["algo.optimizer=adam", *quick, *overrides]

    def trainer(*overrides):
        return trainer_of(*keys(*overrides))

    capture.failures.clear()
    yield SimpleNamespace(cuda=cuda, running=running, ticks=ticks, keys=keys, trainer=trainer)
    assert not capture.failures  # the fallback would pass most of these tests


@cases(
    ("algo", "compile"),
    on_cpu=[("tqc", "false"), ("ppo", "false")],
    on_gpu=[(algo, compile) for algo in [*ALGOS, "ppo"] for compile in ("false", "true")],
)
def test_graphs_equal_eager_launches(gpu, algo, compile):
    keys = f"algo={algo}", f"compile={compile}"
    graphs, eager = gpu.trainer(*keys), gpu.trainer(*keys, "cuda_graphs=false")

    def evaluation(captured):
        agent, env = graphs.agent, graphs.eval_env
        return evaluate(agent, env, 0, cuda=gpu.cuda, max_steps=gpu.ticks, cuda_graphs=captured)

    with gpu.running:
        assert not differing(trained_weights(graphs, gpu.ticks), trained_weights(eager, gpu.ticks))
        assert evaluation(captured=True) == evaluation(captured=False)


@cases(("algo",), on_cpu=[("ppo",)], on_gpu=[("tqc",), ("ppo",)])
def test_a_run_goes_on_after_a_host_sync_breaks_a_capture(gpu, algo):
    broken, plain = gpu.trainer(f"algo={algo}"), gpu.trainer(f"algo={algo}", "cuda_graphs=false")
    learner = broken.engine.learners[POLICY]
    loss = learner.loss

    def synchronising_loss():
        value, metrics = loss()
        value.item()
        return value, metrics

    learner.loss = synchronising_loss
    if isinstance(gpu.cuda, FakeCuda):
        gpu.cuda.failing = {2: "end"}  # the fake asserts on a failure that it was not told of
    with gpu.running:
        assert not differing(trained_weights(broken, gpu.ticks), trained_weights(plain, gpu.ticks))
        assert len(capture.failures) == 1
    broken.close()


@cases(
    ("algo", "slow"),
    on_cpu=[("tqc", "replay")],
    on_gpu=[
        *(("tqc", role) for role in (None, ACTOR, VALUE, POLICY, "replay")),
        *(("ppo", role) for role in (ACTOR, VALUE, POLICY)),
    ],
)
def test_concurrent_equals_serial_whichever_stream_is_slow(gpu, algo, slow):
    trainer, serial = gpu.trainer(f"algo={algo}"), gpu.trainer(f"algo={algo}", "topology=serial")
    streams = {name.partition("@")[0]: x for name, x in trainer.engine.executor.streams.items()}
    with gpu.running:
        for _ in range(gpu.ticks):
            if slow:
                with gpu.cuda.stream(streams[slow]):
                    gpu.cuda._sleep(20_000_000)
            trainer.engine.tick()
        assert not differing(trained_weights(trainer, 0), trained_weights(serial, gpu.ticks))


@DEVICES
def test_replays_draw_new_rows_and_reach_those_added_after_capture(device):
    trainer = trainer_of(f"device={device}", "topology.replay_capacity=1000")
    ring, drawn = trainer.engine.batches[VALUE].ring, trainer.engine.batches[VALUE].rows
    trained_weights(trainer, 7)
    early = ring.rows[: len(ring)].clone()
    trained_weights(trainer, 60)
    first = drawn.clone()
    trained_weights(trainer, 1)
    assert not torch.equal(first, drawn)
    assert not (first[:, None] == early).all(2).any(1).all()


@cases(
    ("algo", "task"),
    on_cpu=[("ppo", ["task=Pendulum"])],
    on_gpu=[(a, x) for a in ("tqc", "ppo") for x in (["task=Pendulum"], ["task=Ant"], TERMS)],
)
def test_a_tick_makes_no_hidden_host_sync(gpu, algo, task):
    if task != ["task=Pendulum"]:
        pytest.importorskip("mujoco_warp")
    trainer = gpu.trainer(f"algo={algo}", *task, "sim=warp")
    with gpu.running:
        warm_up(trainer)
        before = trainer.engine.counters.value_updates
        gpu.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(gpu.ticks):
                trainer.engine.tick()
        finally:
            gpu.cuda.set_sync_debug_mode("default")
    assert trainer.engine.counters.value_updates == before + gpu.ticks * before // 2


@needs("mujoco")
@cases(
    ("algo", "task", "sim"),
    on_cpu=[("tqc", ["task=Ant"], "mujoco"), ("ppo", TERMS, "mujoco")],
    on_gpu=[
        (algo, task, sim)
        for algo in ("tqc", "ppo")
        for task in (["task=Ant"], TERMS)
        for sim in ("mujoco", "warp")
    ],
)
def test_a_robot_trains_with_either_physics(device, algo, task, sim, caplog):
    if sim == "warp":
        pytest.importorskip("mujoco_warp")
    keys = f"device={device}", f"algo={algo}", *task, f"sim={sim}", "eval.max_episode_steps=20"
    assert summary(train("run", *keys))["value_updates"] == {"tqc": 32, "ppo": 16}[algo]
    assert "Capturing a CUDA graph failed" not in caplog.text


@DEVICES
def test_resume_is_exact_and_the_checkpoint_opens_without_a_gpu(device):
    keys = [f"device={device}", "checkpoint.replay=true"]
    whole, halves = (
        train("whole", *keys, "max_steps=320"),
        resume(train("halves", *keys), "max_steps=320"),
    )
    assert not differing(latest(whole)["agent"], latest(halves)["agent"])
    command("train", "resume=whole", "max_steps=400", "device=cpu", CUDA_VISIBLE_DEVICES="")
    assert TQC.load("whole").predict([1.0, 0.0, 0.0]).shape == (1,)


@DEVICES
def test_two_gpus_equal_one(gpu, device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    config = config_of(*small(*gpu.keys()))
    # Set after composing, which refuses multi_gpu on a CPU.
    placed = config.topology.model_copy(
        update={"name": "multi_gpu", "policy_device": f"{device}:1"}
    )
    split, one = Trainer(config.model_copy(update={"topology": placed})), Trainer(config)
    assert len(split.engine.rings) == 2
    with gpu.running:
        assert not differing(trained_weights(split, gpu.ticks), trained_weights(one, gpu.ticks))
