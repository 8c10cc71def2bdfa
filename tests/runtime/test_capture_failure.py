"""Captures that fail, or are switched off. These show only what support/fake_cuda.py models."""

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import differing, trained_weights, trainer_of

from pql_hydra.runtime.capture import capture, failures, outside_capture, restore_if_capture_fails
from pql_hydra.runtime.compiler import Fastest, compile_errors
from pql_hydra.training.evaluation import evaluate

ENGINES = {
    "tqc": ["algo.warmup_steps=8", "algo.n_step=1", "algo.optimizer=adam"],
    "ppo": ["algo=ppo", "algo.horizon=2", "algo.epochs=1", "algo.optimizer=adam"],
}
IN_THE_TASK = 30  # the number of an operation that follows the first rebinding in Pendulum.step


@pytest.fixture
def cuda(monkeypatch):
    return FakeCuda().stand_in(monkeypatch)


def messages(caplog):
    return [record.getMessage() for record in caplog.records if "Capturing" in record.msg]


@pytest.mark.parametrize("algo", ENGINES)
def test_with_cuda_graphs_false_the_streams_stay_and_nothing_is_captured(algo, cuda):
    trainer = trainer_of(*ENGINES[algo], "cuda_graphs=false")
    with cuda:
        trained_weights(trainer, 4)
    assert not cuda.graphs and not cuda.races
    assert all(cuda.launches[stream] for stream in trainer.engine.executor.streams.values())


# A failure is followed by an empty capture, which has a number too.
@pytest.mark.parametrize(
    ("algo", "failing"),
    [
        ("tqc", {1: 100}),  # the policy learner, after the value learner has its graph
        ("tqc", {0: "begin", 2: "end", 4: 3}),  # every role
        ("ppo", {0: "end", 2: 100}),  # the actor and the value learner
    ],
)
def test_after_a_failed_capture_the_run_goes_on_with_the_same_bits(algo, failing, cuda, caplog):
    trainer, plain = trainer_of(*ENGINES[algo]), trainer_of(*ENGINES[algo], "cuda_graphs=false")
    cuda.failing, engine = failing, trainer.engine
    with cuda:
        assert not differing(trained_weights(trainer, 5), trained_weights(plain, 5))
        assert engine.collect() == plain.engine.collect()
        assert len(failures) == len(failing) and len(cuda.graphs) == 3 + len(failing)
    assert engine.counters == plain.engine.counters
    assert not cuda.races and cuda.current is cuda.streams[0]
    (message,) = messages(caplog)
    assert "previous error" not in message or algo == "ppo"


@pytest.mark.parametrize("algo", ENGINES)
def test_a_failed_capture_leaves_no_role_marked_as_working(algo, cuda):
    engine = trainer_of(*ENGINES[algo]).engine
    cuda.failing = {0: 3, 2: 3, 4: 3}
    roles = {"actor": engine.actor, **engine.learners}
    with cuda:
        for name, role in roles.items():
            assert (
                capture(role.work, engine.capturable()[name], cuda.Stream(), 0, cuda) == role.work
            )
            assert not role.working


def test_a_capture_that_fails_inside_the_task_leaves_its_state_as_it_was(cuda):
    env = trainer_of().eval_env

    def result():
        return evaluate(lambda obs: obs[:, :1], env, 0, cuda=cuda, max_steps=4)

    expected = evaluate(lambda obs: obs[:, :1], env, 0, max_steps=4)
    cuda.failing = {0: IN_THE_TASK}
    with cuda:
        assert result() == expected and failures


def test_a_failure_in_a_later_part_runs_nothing_and_is_not_tried_again_in_that_run(cuda, caplog):
    class Counter:
        def __init__(self):
            self.calls, self.value = 0, torch.ones(())

        def job(self):
            restore_if_capture_fails(self)
            self.calls += 1
            self.value.add_(1)
            outside_capture(lambda: self.value.mul_(10))
            restore_if_capture_fails(self)
            self.value = self.value + 2

    counter, stream, engine = Counter(), cuda.Stream(), trainer_of().engine
    cuda.failing = {1: "end", 3: 0}
    with cuda:
        for _ in range(2):
            job = capture(counter.job, [], stream, 0, cuda)
        assert (counter.calls, counter.value, len(cuda.graphs)) == (0, 1, 3)
        job()
        assert (counter.calls, counter.value, len(messages(caplog))) == (1, 22, 1)
        engine.close()
        capture(counter.job, [], stream, 0, cuda)
    assert len(messages(caplog)) == 2


def test_generators_draw_on_where_nothing_can_be_captured(cuda):
    generator, draws = cuda.Generator().manual_seed(1), []
    cuda.failing = {0: "begin", 1: "begin"}

    def job():
        draws.append(torch.rand(2, generator=generator))

    with cuda:
        capture(job, [generator], cuda.Stream(), 0, cuda)()
    assert not cuda.marked and not cuda.pools_in_capture
    assert draws[0].equal(torch.rand(2, generator=torch.Generator().manual_seed(1)))


def test_an_interruption_is_not_taken_for_a_failed_capture(cuda):
    def job():
        raise KeyboardInterrupt

    with cuda, pytest.raises(KeyboardInterrupt):
        capture(job, [], cuda.Stream(), 0, cuda)


def test_what_cannot_compile_during_a_capture_stays_compiled_outside_it(cuda):
    def compiled():
        if cuda.capturing:
            raise compile_errors()[0]("a kernel cannot be tuned during a capture")

    fastest = Fastest({"compiled": compiled, "eager": lambda: None})
    cuda.failing = {0: "end"}
    with cuda:
        capture(fastest, [], cuda.Stream(), 0, cuda)()
    assert len(fastest.ways) == 2
