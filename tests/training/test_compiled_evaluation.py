"""Evaluation is traced once a run is long. The graphs run as they are, with no code generated."""

import os
import signal

import pytest
from support.runs import latest, summary, train, trainer_of

from pql_hydra.runtime import compiler
from pql_hydra.training import evaluation_step
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.evaluation_step import EvaluationStep
from pql_hydra.training.timers import SHORTEST_GAP, EvaluationTimer, Progress


@pytest.fixture
def only_evaluation_compiles(monkeypatch):
    monkeypatch.setattr(evaluation_step, "COMPILE_AFTER", 80)
    monkeypatch.setattr(
        "pql_hydra.training.trainer.EvaluationStep", lambda *x: EvaluationStep(*x[:2], True)
    )


@pytest.mark.usefixtures("only_evaluation_compiles")
def test_it_is_traced_once_and_follows_the_newest_weights(graphs, caplog):
    trainer = trainer_of("task=Cartpole", "task.history=2")
    twin = trainer_of("task=Cartpole", "task.history=2")
    step = trainer.evaluation_step
    assert not step.needs_preparing(79) and step.needs_preparing(80)
    step.prepare(print)
    traced, results = len(graphs), []
    for _ in range(2):
        results.append(evaluate(step, trainer.eval_env, 0, max_steps=30))
        assert results[-1] == pytest.approx(evaluate(trainer.agent, twin.eval_env, 0, max_steps=30))
        trainer.agent.algorithm.model.average_policy.head.bias.add_(0.5)
    assert results[0] != results[1] and not step.needs_preparing(10**9)
    assert traced == len(graphs) == 3 and "Compiling failed" not in caplog.text


@pytest.mark.usefixtures("only_evaluation_compiles")
def test_a_signal_meanwhile_saves_the_newest_state(monkeypatch):
    monkeypatch.setattr(compiler, "inductor", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train("run")
    assert summary("run")["status"] == "interrupted"
    assert latest("run")["engine"]["counters"]["env_steps"] == 80


def test_the_next_evaluation_does_not_wait_for_what_an_eager_one_cost():
    progress = Progress()
    timer = EvaluationTimer(progress)
    assert timer.due(SHORTEST_GAP)
    progress.eval_seconds = 10.0
    timer.done(15.0)
    assert not timer.due(40.0)
    timer.forget_cost()
    assert timer.due(40.0)
