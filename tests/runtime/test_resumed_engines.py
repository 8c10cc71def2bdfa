"""What an engine does after a resume: refilling replay, and following a new budget."""

import copy

import pytest
from support.runs import config_of, small, trainer_of

from pql_hydra.storage.migration import _checkpoint_2_to_3
from pql_hydra.training.trainer import Trainer


def saved(trainer, with_replay=False):
    with trainer.engine.paused():
        return copy.deepcopy(trainer.checkpoint(with_replay))


def resumed(trainer, with_replay=False):
    return Trainer(trainer.config, saved(trainer, with_replay))


def tick(trainer, count, budget_used=0.0):
    """Whether each tick was a refill."""
    refills = []
    for _ in range(count):
        refills.append(trainer.engine.refilling)
        trainer.engine.tick(budget_used)
    return refills


def test_a_refill_is_counted_and_keeps_its_length_when_it_is_cut_short():
    trainer = trainer_of("topology.replay_capacity=160")
    assert not any(tick(trainer, 30))
    assert not resumed(trainer, with_replay=True).engine.refilling
    updates = trainer.engine.counters.value_updates
    trainer = resumed(trainer)
    assert all(tick(trainer, 3))
    for again, refills in ((resumed(trainer, with_replay=True), 7), (resumed(trainer), 10)):
        assert tick(again, refills + 1) == [True] * refills + [False]
        count = again.engine.counters
        assert count.value_updates == updates + 2
        assert (count.refill_steps, count.env_steps) == (8 * (3 + refills), 8 * (34 + refills))


@pytest.mark.parametrize("fine_tuning", [False, True])
def test_a_run_stopped_in_its_warm_up_refills_only_what_it_had_gathered(fine_tuning):
    trainer, warm_up = trainer_of(), 16 if fine_tuning else 4
    if fine_tuning:
        trainer.engine.start_from(100, None)
    tick(trainer, 3)
    trainer = resumed(trainer)
    tick(trainer, 1)
    trainer = resumed(trainer)
    assert tick(trainer, warm_up) == [True] * 3 + [False] * (warm_up - 3)
    count = trainer.engine.counters
    assert count.value_updates == 0 and trainer.engine.needs_preparing
    assert count.env_steps - count.refill_steps == 8 * warm_up


@pytest.mark.parametrize("format_2", [False, True])
@pytest.mark.parametrize(("algo", "rate"), [("ppo", "value/lr"), ("distill", "policy/lr")])
def test_on_policy_rates_climb_when_a_resume_extends_the_budget(algo, rate, format_2, monkeypatch):
    keys = [f"algo={algo}", "algo.lr_decay_updates=auto", "algo.lr_final_scale=0.1"]
    keys.append("algo.lr_halving_updates=100000")
    if algo == "distill":
        teacher = saved(trainer_of())
        monkeypatch.setattr("pql_hydra.training.trainer.read_agent", lambda *_: teacher)
        keys.append("algo.teacher=teacher")
    trainer = Trainer(config_of(*small(*keys)))
    first = trainer.engine.collect()[rate]
    tick(trainer, 3, budget_used=0.9)
    checkpoint = saved(trainer)
    if format_2:
        del checkpoint["engine"]["counters"]["budget_used"]
        _checkpoint_2_to_3(checkpoint)

    def shares(budget_used):
        again = Trainer(trainer.config, checkpoint)
        for _ in range(3):
            assert tick(again, 1, budget_used) == [False]
            yield again.engine.collect()[rate] / first

    step = 0.9 * 4 / 2000  # a tick has 4 updates
    assert list(shares(0.1)) == pytest.approx([0.19 + n * step for n in (1, 2, 3)], abs=2e-4)
    assert list(shares(0.9)) == pytest.approx([0.19] * 3, abs=2e-4)
