"""What lets one set of defaults serve any number of worlds, budget and size of reward."""

import signal

import pytest
import torch
from support.runs import (
    ALGOS,
    config_of,
    differing,
    latest,
    resume,
    rows,
    train,
    trained_weights,
    trainer_of,
)

from pql_hydra import EnvSpec, InputError, get_algorithm_spec
from pql_hydra.runtime.engine import REWIND_UPDATES
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.tasks.pendulum import Pendulum
from pql_hydra.training.timers import EvaluationTimer, Progress

RATE = "algorithm.critic_optimizer.lr"
LINEAR = [
    "algo.critic_lr=0.01",
    "algo.lr_decay_updates=auto",
    "algo.lr_final_scale=0.2",
    "algo.lr_halving_updates=null",
]


def counts(*keys):
    config = config_of("task=Cartpole", "device=cpu", *keys)
    t = config.topology
    return (
        config.num_envs * t.actor_steps_per_tick,
        t.value_updates_per_tick,
        t.policy_updates_per_tick,
    )


@pytest.mark.parametrize("preset", ["cpu", "gpu"])
@pytest.mark.parametrize("worlds", [512, 1000, 4096, 16384])
def test_updates_follow_transitions(preset, worlds):
    transitions, value, policy = counts(
        f"preset={preset}",
        f"num_envs={worlds}",
        "topology.transitions_per_update=128",
        "topology.value_updates_per_policy_update=2",
    )
    assert transitions / value == pytest.approx(128, rel=0.05)
    assert value / policy == pytest.approx(2, rel=0.05)
    default = [counts(f"preset={preset}", f"num_envs={n}") for n in (worlds, 4096)]
    assert default[0][0] / default[0][1] == pytest.approx(default[1][0] / default[1][1], rel=0.05)


def test_an_update_count_leaves_the_steps_of_a_tick_alone():
    assert counts("num_envs=64", "topology.value_updates_per_tick=9")[:2] == (1024, 9)


@pytest.mark.parametrize(
    ("key", "transitions"),
    [("max_seconds=9", 43), ("max_steps=1e6", 43), ("max_steps=50000", 10), ("max_steps=99", 4)],
)
def test_a_short_budget_of_steps_gives_a_gymnasium_task_more_updates(key, transitions):
    config = config_of("task=gym", "task.id=Pendulum-v1", key)
    assert config.topology.transitions_per_update == transitions


def test_a_tick_fits_in_a_small_replay():
    assert counts("num_envs=8", "topology.replay_capacity=50") == (48, 1, 1)


@pytest.mark.parametrize("value", ["0", "-1", "often"])
def test_a_bad_ratio_is_named(value):
    with pytest.raises(InputError, match=r"topology\.transitions_per_update"):
        counts(f"topology.transitions_per_update={value}")


def test_a_policy_count_given_alone_keeps_the_critics_ahead():
    assert counts("num_envs=8", "topology.policy_updates_per_tick=4") == (128, 12, 4)


def test_an_interrupted_run_whose_rates_follow_its_budget_resumes_exactly(monkeypatch):
    keys = ["algo.lr_decay_updates=auto", "checkpoint.replay=true", "max_steps=400"]
    whole, tick = latest(train("whole", *keys))["agent"], PQLEngine.tick

    def interrupting(engine, budget_used):
        tick(engine, budget_used)
        if engine.counters.ticks == 15:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(PQLEngine, "tick", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train("halves", *keys)
    assert not differing(whole, latest(resume("halves"))["agent"])


@pytest.mark.parametrize("steps", [160, 480])
def test_rates_follow_a_budget_of_steps(steps):
    found = rows(train("run", *LINEAR, f"max_steps={steps}", "log_every_seconds=0"))
    expected = [0.01 - 0.008 * (row["env_steps"] - 8) / steps for row in found]
    assert [row["value/lr"] for row in found] == pytest.approx(expected)


def test_rates_follow_a_budget_of_seconds():
    found = rows(train("run", *LINEAR, "max_steps=null", "max_seconds=0.3", "log_every_seconds=0"))
    for before, row in zip(found, found[1:]):  # a tick starts between its row and the one before
        low, high = (0.01 - 0.008 * r["seconds"] / 0.3 for r in (row, before))
        assert low - 1e-8 <= row["value/lr"] <= high + 1e-3
    assert len(found) > 1


def test_a_longer_budget_raises_the_rates_gradually():
    ended = float(latest(train("run", *LINEAR, "checkpoint.replay=true"))["agent"][RATE])
    resumed = float(latest(resume("run", "max_steps=320"))["agent"][RATE])
    assert ended == pytest.approx(0.0024) and resumed == pytest.approx(0.0022)
    trainer = trainer_of(*LINEAR)
    for used in [0.0] * 5 + [1.0] + [0.1] * 10:
        trainer.engine.tick(used)
    with trainer.engine.paused():
        rate = float(trainer.agent.state_dict()[RATE])
    assert rate == pytest.approx(0.002 + 0.008 * 20 / REWIND_UPDATES)


def test_rates_halve_by_the_given_update_whatever_the_budget():
    trainer = trainer_of(*LINEAR[:3], "algo.lr_halving_updates=10")
    assert [float(trained_weights(trainer, n)[RATE]) for n in (9, 20)] == pytest.approx(
        [0.005, 0.0025]
    )


@pytest.mark.parametrize("algo", ALGOS)
def test_the_size_of_rewards_changes_nothing(algo, monkeypatch):
    """Powers of two, which round alike."""
    step, found = Pendulum.step, []
    for factor in (1, 128, 1 / 128):

        def scaled(self, action, factor=factor):
            outcome = step(self, action)
            return outcome._replace(reward=factor * outcome.reward)

        monkeypatch.setattr(Pendulum, "step", scaled)
        found.append(trained_weights(trainer_of(f"algo={algo}"), 12))
    assert not differing(found[0], found[1]) and not differing(found[0], found[2])
    assert differing(
        found[0], trained_weights(trainer_of(f"algo={algo}", "task.reward_scale=1"), 12)
    )


@pytest.mark.parametrize("algo", ["sac", "tqc"])
def test_a_fixed_temperature_is_in_units_of_the_tasks_reward(algo, monkeypatch):
    keys = f"algo={algo}", "task.reward_scale=auto"
    usual, step = trained_weights(trainer_of(*keys, "algo.alpha=0.25"), 12), Pendulum.step

    def scaled(self, action):
        outcome = step(self, action)
        return outcome._replace(reward=128 * outcome.reward)

    monkeypatch.setattr(Pendulum, "step", scaled)
    assert not differing(usual, trained_weights(trainer_of(*keys, "algo.alpha=32"), 12))
    assert differing(usual, trained_weights(trainer_of(*keys, "algo.alpha=0.25"), 12))


def test_rewards_that_are_all_zero_keep_the_weights_finite(monkeypatch):
    step = Pendulum.step
    monkeypatch.setattr(Pendulum, "step", lambda *args: step(*args)._replace(reward=torch.zeros(8)))
    assert all(x.isfinite().all() for x in trained_weights(trainer_of(), 30).values())


@pytest.mark.parametrize("cost", [0.01, 1.0, 3.0])
def test_evaluation_takes_under_a_twentieth_of_a_run(cost):
    progress, evaluations = Progress(), 1  # the final one
    timer = EvaluationTimer(progress)
    while progress.seconds < 600:
        progress.seconds += 0.1
        if timer.due(progress.seconds):
            evaluations += 1
            progress.seconds += cost
            progress.eval_seconds += cost
            timer.done(progress.seconds)
    assert 7 <= evaluations <= 121 and evaluations * cost < 30


def test_the_horizon_grows_to_gammas():
    keys = ["algo.horizon_growth_updates=16", "algo.n_step=1", "checkpoint.replay=true"]
    train("run", *keys, "log_every_seconds=0", "max_steps=120")
    logged = {row["value_updates"]: row["value/gamma"] for row in rows("run")}
    assert [logged[x] for x in (0, 8, 16, 20)] == pytest.approx([0.98, 0.9825, 0.99, 0.99])
    discounts = latest("run")["engine"]["replay"]["rows"][:, 5]
    assert [discounts.min(), discounts.max()] == pytest.approx([0.98, 0.99])


@pytest.mark.parametrize(("updates", "share"), [(0, 1), (199, 1 / 20), (99_999, 1 / 1000)])
def test_the_averaged_policy_spans_a_tenth_of_the_updates_up_to_a_thousand(updates, share):
    algorithm = trainer_of().agent.algorithm
    policy, average = algorithm.model.policy, algorithm.model.average_policy
    algorithm.policy_optimizer.step0.fill_(updates)
    average.head.bias.fill_(100)
    algorithm.policy_step(policy(torch.randn(4, 3)).sum() + algorithm.log_alpha)
    torch.testing.assert_close(average.head.bias, 100 + share * (policy.head.bias.detach() - 100))


@pytest.mark.parametrize(("actions", "rate"), [(1, 2e-3), (2, 2e-3), (4, 1.414e-3), (21, 1e-3)])
def test_the_policys_learning_rate_follows_the_number_of_actions(actions, rate):
    spec = EnvSpec(3, (-1.0,) * actions, (1.0,) * actions)
    algorithm = get_algorithm_spec("tqc").build(spec, actor_lr="auto")
    assert algorithm.settings.actor_lr == pytest.approx(rate, rel=1e-3)
    assert float(algorithm.policy_optimizer.lr) == pytest.approx(rate, rel=1e-3)
