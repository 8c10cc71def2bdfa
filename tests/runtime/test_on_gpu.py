"""What only a real GPU can show. Tests that can also run on a CPU do, which checks the tests."""

import pytest
import torch
from support.runs import (
    ALGOS,
    command,
    differing,
    latest,
    needs,
    resume,
    summary,
    train,
    trained_weights,
    trainer_of,
)

from pql_hydra import TQC
from pql_hydra.core.parts import ACTOR, POLICY, VALUE
from pql_hydra.runtime.streams import StreamExecutor

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def on_gpu(*overrides):
    return trainer_of("device=cuda", *overrides)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("compile", ["false", "true"])
@pytest.mark.gpu
def test_graphs_equal_eager_launches(algo, compile):
    graphs, eager = (on_gpu(f"algo={algo}", f"compile={compile}") for _ in range(2))
    eager.engine.executor = StreamExecutor(eager.engine.devices(), eager.engine.edges, graphs={})
    assert not differing(trained_weights(graphs, 30), trained_weights(eager, 30))
    captured = graphs.evaluate()
    graphs.eval_env.capturable_with = []
    assert captured == graphs.evaluate()


@pytest.mark.parametrize("slow", [None, ACTOR, VALUE, POLICY, "replay@cuda:0"])
@pytest.mark.gpu
def test_concurrent_equals_serial_whichever_stream_is_slow(slow):
    trainer = on_gpu()
    for _ in range(30):
        if slow:
            with torch.cuda.stream(trainer.engine.executor.streams[slow]):
                torch.cuda._sleep(20_000_000)
        trainer.engine.tick()
    assert not differing(
        trained_weights(trainer, 0), trained_weights(on_gpu("topology=serial"), 30)
    )


@DEVICES
def test_replays_draw_new_rows_and_reach_those_added_after_capture(device):
    trainer = trainer_of(f"device={device}", "topology.replay_capacity=1000")
    ring, drawn = trainer.engine.learners[VALUE].ring, trainer.engine.learners[VALUE]._rows
    trained_weights(trainer, 7)
    early = ring.rows[: len(ring)].clone()
    trained_weights(trainer, 60)
    first = drawn.clone()
    trained_weights(trainer, 1)
    assert not torch.equal(first, drawn)
    assert not (first[:, None] == early).all(2).any(1).all()


@pytest.mark.parametrize("task", ["Pendulum", pytest.param("Ant", marks=needs("mujoco_warp"))])
@pytest.mark.gpu
def test_a_tick_makes_no_hidden_host_sync(task):
    trainer = on_gpu(f"task={task}", "sim=warp")
    trained_weights(trainer, 8)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(5):
            trainer.engine.tick()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.engine.counters.value_updates == 18


@needs("mujoco")
@pytest.mark.parametrize(
    "sim", ["mujoco", pytest.param("warp", marks=[pytest.mark.gpu, needs("mujoco_warp")])]
)
@DEVICES
def test_ant_trains_with_either_physics(sim, device):
    assert (
        summary(train("run", f"device={device}", "task=Ant", f"sim={sim}"))["value_updates"] == 32
    )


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


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
@pytest.mark.gpu
def test_two_gpus_equal_one():
    split = on_gpu("topology=multi_gpu", "topology.policy_device=cuda:1")
    assert not differing(trained_weights(split, 30), trained_weights(on_gpu(), 30))
