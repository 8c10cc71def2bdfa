"""The engine knows an algorithm only by what it declares, and the loop an engine likewise."""

import json
from pathlib import Path

import pytest
import torch
from support.runs import latest, rows, train, trained_weights, trainer_of

from pql_hydra import InputError, Model, Part
from pql_hydra.algorithms.sac import SACAlgorithm
from pql_hydra.core.model import track
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runtime.engine import Engine
from pql_hydra.training.hooks import Hook
from pql_hydra.training.loop import Loop


class Counting(SACAlgorithm):
    """The name of its buffer is one that an engine might take for an optimiser's."""

    def __init__(self, model, settings=None):
        super().__init__(model, settings)
        self.my_optimizer = Model()
        self.my_optimizer.register_buffer("count", torch.zeros(()))

    def value_step(self, loss):
        super().value_step(loss)
        self.my_optimizer.count += 1

    def policy_loss(self, batch, noise):
        loss, metrics = super().policy_loss(batch, noise)
        return loss, {**metrics, "policy/seen": self.my_optimizer.count.clone()}


class ForLearners(Counting):
    parts = {"my_optimizer": Part("value_learner", ("policy_learner",))}


class ByParts(Counting):
    parts = {"my_optimizer": Part("value_learner", ("policy_learner", "actor"), "counts")}


class Misspelt(Counting):
    parts = {"my_optimiser": Part("value_learner")}


@pytest.mark.parametrize("name", ["ForLearners", "ByParts"])
def test_extra_value_state_reaches_the_policy_learner(name):
    train("run", "algo=sac", f"algo.target={__name__}:{name}", "log_every_seconds=0")
    last = rows("run")[-1]
    assert last["policy/seen"] == last["value_updates"] - 2  # as it was when the tick began
    assert latest("run")["agent"]["algorithm.my_optimizer.count"] == last["value_updates"]
    edges = json.loads(Path("run/topology.json").read_text())["edges"]
    to_actor = {"from": "value_learner", "to": "actor", "kind": "counts"}
    assert (to_actor in edges) == (name == "ByParts")


def test_only_declared_readers_get_a_part():
    for name, seen in (("ByParts", 12), ("ForLearners", 0)):
        trainer = trainer_of("algo=sac", f"algo.target={__name__}:{name}")
        trained_weights(trainer, 10)
        assert trainer.engine.actor.agent.algorithm.my_optimizer.count == seen


def test_a_part_that_does_not_exist_is_named():
    with pytest.raises(InputError, match="my_optimiser holds no tensor"):
        trainer_of("algo=sac", f"algo.target={__name__}:Misspelt")


def test_value_state_is_refused_with_what_replaces_it():
    with pytest.raises(InputError, match=r"Old: value_state is removed.*parts = "):

        class Old(SACAlgorithm):
            value_state = ("model.critic", "mine")

    with pytest.raises(AttributeError, match=r"value_state is removed.*parts = "):

        class Extending(SACAlgorithm):
            value_state = (*SACAlgorithm.value_state, "mine")


def test_a_target_follows_buffers_too():
    source, target = torch.nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2)
    source(torch.randn(8, 2) + 5)
    track(target, source, 0.1)
    assert torch.equal(target.running_mean, source.running_mean) and target.running_mean.all()


def test_the_loop_uses_only_the_engine_protocol_and_hands_hooks_the_newest_policy():
    trainer, seen = trainer_of("log_every_seconds=0"), []
    engine = trainer.engine

    class Narrow:
        def __getattr__(self, name):
            assert name in vars(Engine), name
            return getattr(engine, name)

    class Watching(Hook):
        def on_row(self, row, agent, due):
            seen.append((row["policy_updates"], agent.algorithm.policy_optimizer.step0.item()))

    trainer.engine, folder = Narrow(), RunFolder(Path("run"))
    with folder.held():
        loop = Loop(trainer, folder, "id")
        loop.hooks.append(Watching())
        assert loop.run(0.0)["status"] == "finished"
    assert len(seen) == 20 and all(count == steps for count, steps in seen)
