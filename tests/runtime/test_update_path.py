"""Sample, transform, loss, reduce, step: the same for both engines, and what `prepare` leaves."""

import copy
import os
import signal

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import differing, latest, resume, summary, train, trained_weights, trainer_of
from support.toys import toy
from torch.utils._pytree import tree_leaves

from pql_hydra.algorithms.sac import SACAlgorithm
from pql_hydra.core.parts import POLICY, VALUE
from pql_hydra.runtime import compiler
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.transform import BatchTransform, replaced
from pql_hydra.training.trainer import Trainer

ENGINES = {
    "sac": ["algo=sac", "algo.warmup_steps=8", "algo.n_step=1", "algo.optimizer=adam"],
    "ppo": ["algo=ppo", "algo.horizon=2", "algo.epochs=1", "algo.optimizer=adam"],
}
COMPILED = ["compile=true", "mixed_precision=false"]


@pytest.fixture
def with_options(monkeypatch):
    """Builds a trainer whose engine gets these options too."""

    def build(*keys, **options):
        def extended(**usual):
            return EngineOptions(**{**usual, **options})

        monkeypatch.setattr("pql_hydra.training.trainer.EngineOptions", extended)
        return trainer_of(*keys)

    return build


class Unchanged(BatchTransform):
    def forward(self, batch):
        return batch


class MirrorHalf(BatchTransform):
    """Negates the observations and actions of a random half, and keeps what it gave."""

    def __init__(self):
        super().__init__()
        self.register_buffer("first_column", torch.zeros(4))

    def draws(self, batch_size):
        return [(batch_size, 1)]

    def forward(self, batch, draw):
        obs = batch.obs * draw.sign()
        self.first_column.copy_(obs[:4, 0])
        return replaced(batch, obs=obs, action=batch.action * draw.sign())


def halved(grads):
    return [grad / 2 for grad in grads]


def until_prepared(engine):
    while not engine.needs_preparing:
        engine.tick()
    engine.prepare()


def whole_state(trainer):
    with trainer.engine.paused():
        return copy.deepcopy(trainer.checkpoint(True))


def same(first, second):
    pairs = zip(tree_leaves(first), tree_leaves(second))
    return all(torch.equal(a, b) if torch.is_tensor(a) else a == b for a, b in pairs)


@pytest.mark.parametrize("algo", ENGINES)
def test_a_transform_that_changes_nothing_gives_the_same_weights(algo, with_options):
    plain = trained_weights(trainer_of(*ENGINES[algo]), 4)
    assert not differing(
        plain, trained_weights(with_options(*ENGINES[algo], transform=Unchanged()), 4)
    )


@pytest.mark.parametrize("role", [VALUE, POLICY])
@pytest.mark.parametrize("algo", ENGINES)
def test_a_transform_gets_raw_rows_and_the_loss_gets_them_normalised(algo, role, with_options):
    """Offset's observations are from 13 to 187, so a mirrored one is far below the mean."""
    trainer = with_options(*ENGINES[algo], *toy("Offset"), transform=MirrorHalf())
    trained_weights(trainer, 3)
    learner, seen = trainer.engine.learners[role], []
    learner._rule = learner._rule._replace(loss=lambda batch, *draws: (seen.append(batch), {}))
    learner.loss()
    raw, (draw,) = learner.batches.unpack(), learner._transform_draws
    assert raw.obs[:, 0].min() > 10 and draw.min() < 0 < draw.max()
    assert torch.equal(seen[0].obs, learner.agent.normalizer(raw.obs * draw.sign()))
    assert torch.equal(seen[0].action, raw.action * draw.sign())


@pytest.mark.parametrize("algo", ENGINES)
def test_each_learners_reducer_decides_its_step(algo, with_options):
    sizes = []

    def cancel(grads):
        sizes.append(sum(grad.numel() for grad in grads))
        return [0 * grad for grad in grads]

    for role, still, moving in ((VALUE, "critic", "policy"), (POLICY, "policy", "critic")):
        trainer = with_options(*ENGINES[algo], "algo.weight_decay=0", reducers={role: cancel})
        changed = " ".join(differing(trained_weights(trainer, 0), trained_weights(trainer, 3)))
        assert f"model.{moving}." in changed and f"model.{still}." not in changed
        network = getattr(trainer.agent.algorithm.model, still)
        temperature = int(algo == "sac" and role == POLICY)
        assert set(sizes) == {sum(x.numel() for x in network.parameters()) + temperature}
        assert len(sizes) == getattr(trainer.engine.counters, role.replace("learner", "updates"))
        sizes.clear()


@pytest.mark.parametrize("algo", ENGINES)
def test_a_transform_and_a_reducer_are_captured_with_the_update(algo, with_options, monkeypatch):
    """On the fake CUDA."""
    options = {"transform": MirrorHalf(), "reducers": {VALUE: halved, POLICY: halved}}
    cuda = FakeCuda().stand_in(monkeypatch)
    trainer = with_options(*ENGINES[algo], **options)
    plain = with_options(*ENGINES[algo], "cuda_graphs=false", **options)
    with cuda:
        expected = trained_weights(plain, 5)
        until_prepared(trainer.engine)
        found = trained_weights(trainer, 4)
    assert len(cuda.graphs) == 3 and not cuda.races and not differing(found, expected)


@pytest.mark.parametrize("algo", ENGINES)
def test_prepare_compiles_all_and_changes_nothing(algo, with_options, graphs, caplog):
    """With a transform and a reducer, which must trace too."""
    options = {"transform": MirrorHalf(), "reducers": {VALUE: halved}}
    trainer = with_options(*ENGINES[algo], *COMPILED, **options)
    trainer.engine.tick()
    before = whole_state(trainer)
    assert trainer.engine.needs_preparing and not graphs
    trainer.engine.prepare()
    assert same(before, whole_state(trainer)) and not trainer.engine.needs_preparing
    traced = len(graphs)
    weights = trained_weights(trainer, 2)
    assert traced == len(graphs) == 6 and "Compiling failed" not in caplog.text
    eager = trained_weights(with_options(*ENGINES[algo], **options), 3)
    torch.testing.assert_close(weights, eager, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("with_replay", [False, True])
def test_prepare_compiles_the_actor_of_a_resume_that_learns_at_once(with_replay, graphs):
    first = trainer_of(*ENGINES["ppo"])
    trained_weights(first, 2)
    checkpoint = copy.deepcopy(first.checkpoint(with_replay))
    compiled = first.config.model_copy(update={"compile": True, "mixed_precision": False})
    eager, again = Trainer(first.config, checkpoint), Trainer(compiled, checkpoint)
    again.engine.actor.prepare()
    assert len(graphs) == 4
    again.engine.actor.use_compiled()
    for trainer in (eager, again):
        trainer.engine.actor.work()
    assert len(graphs) == 4
    torch.testing.assert_close(again.engine.rollout, eager.engine.rollout)


class Untidy(SACAlgorithm):
    """Keeps state in every way that it should not."""

    calls = 0

    def __init__(self, model, settings=None):
        super().__init__(model, settings)
        self.total = torch.zeros(())
        self.register_buffer("rebound", torch.zeros(()))

    def value_loss(self, batch, noise):
        self.calls += 1
        self.total += torch.rand(())
        self.rebound = self.rebound + 1
        return super().value_loss(batch, noise)


def test_prepare_leaves_no_trace_in_an_algorithms_own_state():
    engine = trainer_of(*ENGINES["sac"], f"algo.target={__name__}:Untidy").engine
    engine.tick()
    global_state = torch.get_rng_state()
    engine.prepare()
    algorithm = engine.learners[VALUE].algorithm
    assert algorithm.calls == algorithm.total == algorithm.rebound == 0
    assert torch.equal(torch.get_rng_state(), global_state)


def test_a_signal_while_compiling_stops_the_run_which_then_resumes_exactly(monkeypatch, capsys):
    def interrupted(graph, inputs, device_type):
        os.kill(os.getpid(), signal.SIGTERM)
        pytest.fail("compiling went on")

    monkeypatch.setattr(compiler, "inductor", interrupted)
    keys = [*ENGINES["sac"], "checkpoint.replay=true", "mixed_precision=false"]
    with pytest.raises(KeyboardInterrupt):
        train("run", *keys, "compile=true")
    assert (summary("run")["status"], summary("run")["signal"]) == ("interrupted", "SIGTERM")
    assert latest("run")["engine"]["counters"]["value_updates"] == 0
    whole = latest(train("whole", *keys))["agent"]
    assert not differing(whole, latest(resume("run", "compile=false"))["agent"])


class ReadsNormalizer(SACAlgorithm):
    def value_loss(self, batch, noise):
        loss, metrics = super().value_loss(batch, noise)
        return loss, {**metrics, "value/count": self.observation_normalizer.count.float()}


def test_a_loss_reads_its_learners_copy_of_the_normaliser():
    trainer = trainer_of(*ENGINES["sac"], f"algo.target={__name__}:ReadsNormalizer")
    weights = trained_weights(trainer, 2)
    assert trainer.engine.collect()["value/count"] == 8 and weights["normalizer.count"] == 16
    assert not any("observation_normalizer" in name for name in weights)


def test_the_actor_keeps_clears_and_saves_a_policys_state():
    """The policy's action is a sixteenth of the steps that its episode has had."""
    keys = ["algo=td3", "algo.target=support.stateful:Counting", *toy("Counter"), "algo.n_step=1"]
    keys += ["topology.value_updates_per_tick=0", "topology.policy_updates_per_tick=0"]
    trainer = trainer_of(*keys)
    trainer.engine.counters.random_until_tick = 0
    trained_weights(trainer, 3)
    trainer = Trainer(trainer.config, whole_state(trainer))
    trained_weights(trainer, 9)
    rows = whole_state(trainer)["engine"]["replay"]["rows"]
    step, action = rows[:, 2], rows[:, 3]
    assert len(rows) == 96 and step.max() == 4 and torch.equal(action, (step + 1) / 16)
