import json
import logging
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.runs import (
    ALGOS,
    command,
    differing,
    latest,
    python,
    rows,
    train,
    trained_weights,
    trainer_of,
)
from support.toys import toy

from pql_hydra import InputError
from pql_hydra.buffers.ring import unpack
from pql_hydra.core.parts import POLICY, VALUE
from pql_hydra.networks.heads import exact_affine
from pql_hydra.runtime.executors import SerialExecutor
from pql_hydra.runtime.schedule import Topology


class ShuffledExecutor(SerialExecutor):
    rng = random.Random(0)

    def tick(self, work, exchange, in_turn=False):
        super().tick(
            *(dict(self.rng.sample(list(jobs.items()), len(jobs))) for jobs in (work, exchange))
        )


@pytest.mark.parametrize("algo", ALGOS)
def test_serial_shuffled_and_threaded_runs_give_the_same_bits(algo):
    keys = [f"algo={algo}", "topology.sync_interval=3", "topology.actor_steps_per_tick=2"]
    shuffled = trainer_of(*keys)
    shuffled.engine.executor = ShuffledExecutor()
    serial = trained_weights(trainer_of(*keys, "topology=serial"), 25)
    assert not differing(serial, trained_weights(trainer_of(*keys, "topology=pql"), 25))
    assert not differing(serial, trained_weights(shuffled, 25))
    assert differing(serial, trained_weights(trainer_of(*keys, "seed=1"), 25))


def test_logging_evaluating_and_saving_do_not_change_a_run():
    often = ["log_every_seconds=0", "eval.every_seconds=1e-9", "checkpoint.every_seconds=0"]
    assert not differing(latest(train("a"))["agent"], latest(train("b", *often))["agent"])


@pytest.mark.parametrize(("value", "policy"), [(3, 2), (0, 2), (3, 0)])
def test_the_optimisers_count_the_configured_updates(value, policy, caplog):
    keys = [
        f"topology.value_updates_per_tick={value}",
        f"topology.policy_updates_per_tick={policy}",
    ]
    with caplog.at_level(logging.WARNING):
        weights, last = latest(train("run", *keys))["agent"], rows("run")[-1]
    ticks = (160 - 32) // 8
    assert weights["algorithm.critic_optimizer.step0"] == last["value_updates"] == value * ticks
    assert weights["algorithm.policy_optimizer.step0"] == last["policy_updates"] == policy * ticks
    assert ("is skipped" in caplog.text) == (0 in (value, policy))


def test_the_actor_gets_the_policy_every_sync_interval_ticks():
    engine = trainer_of("topology.sync_interval=3").engine
    actor, learner = (
        x.agent.algorithm.model.policy for x in (engine.actor, engine.learners[POLICY])
    )
    for tick in range(1, 13):
        engine.tick()
        stale = bool(differing(actor.state_dict(), learner.state_dict()))
        assert stale == (tick > 4 and tick % 3 != 0)


def test_learning_rates_decay_linearly_to_their_floor():
    trainer = trainer_of(
        "algo.critic_lr=0.01",
        "algo.lr_decay_updates=20",
        "algo.lr_final_scale=0.2",
        "algo.lr_halving_updates=null",
    )
    rates = [
        float(trained_weights(trainer, n)["algorithm.critic_optimizer.lr"]) for n in (4, 5, 5, 5)
    ]
    assert rates == pytest.approx([0.01, 0.006, 0.002, 0.002])


def test_a_fixed_temperature_stays_and_a_learned_one_moves():
    assert rows(train("fixed", "algo.alpha=0.25"))[-1]["policy/alpha"] == 0.25
    assert rows(train("learned", "algo.initial_alpha=0.25"))[-1]["policy/alpha"] != pytest.approx(
        0.25
    )


@pytest.mark.parametrize("algo", ["sac", "td3", "tqc"])
def test_time_outs_bootstrap_so_q_reaches_ten(algo):
    keys = [
        "algo.gamma=0.9",
        "algo.horizon_growth_updates=null",
        "algo.tau=0.5",
        "algo.n_step=3",
        "algo.critic_lr=0.03",
        "task.reward_scale=1",
    ]
    keys += [
        "algo.lr_decay_updates=300",
        "algo.lr_final_scale=0.01",
        "topology.value_updates_per_tick=10",
    ]
    keys += [f"algo={algo}", "algo.weight_decay=0"] + (["algo.alpha=0"] if algo != "td3" else [])
    trainer = trainer_of(*toy("Constant"), *keys)
    trained_weights(trainer, 45)
    agent = trainer.agent
    q = agent.algorithm.model.critic(agent.normalizer(torch.ones(1, 1)), torch.zeros(1, 1))
    assert q.mean().item() == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_exploration_noise_has_unit_variance_and_the_asked_correlation(correlation, monkeypatch):
    keys = "num_envs=2000", "topology.replay_capacity=8000", f"algo.noise_correlation={correlation}"
    actor, seen = trainer_of(*keys).engine.actor, []

    def explore(obs, noise):
        seen.append(noise.flatten().clone())
        return noise.tanh()

    monkeypatch.setattr(actor.agent.algorithm, "explore", explore)
    for _ in range(20):
        actor.work()
    expected = torch.tensor([[1, correlation], [correlation, 1]])
    torch.testing.assert_close(torch.stack(seen[-2:]).cov(), expected, atol=0.1, rtol=0)


@pytest.mark.parametrize("algo", ["sac", "td3", "tqc"])
def test_heads_and_targets_are_float32_under_mixed_precision(algo):
    """With critics that output 12.01 the target is gamma times that. bfloat16 would round both."""
    trainer = trainer_of(f"algo={algo}", *(["algo.alpha=0"] if algo != "td3" else []))
    learner = trainer.engine.learners[VALUE]
    learner.algorithm.target_critic.head.weight.zero_()
    learner.algorithm.target_critic.head.bias.fill_(12.01)
    row = torch.zeros(1, 9)
    unpack(row, learner.agent.spec).discount.fill_(0.997)
    learner.batches.ring.add(row, torch.tensor([True]))
    learner.mixed_precision, learner.batches.updates = True, 1
    learner.work()
    assert learner.collect()["value/target_mean"] == pytest.approx(0.997 * 12.01, abs=1e-5)
    with torch.autocast("cpu", torch.bfloat16):
        assert exact_affine(
            torch.ones(1, 1), torch.tensor([[12.01]]), torch.zeros(1)
        ) == torch.tensor(12.01)


@given(
    numbers=st.tuples(*[st.integers(-1, 6)] * 4),
    capacity=st.integers(-1, 40),
    envs=st.integers(1, 8),
    n=st.integers(1, 4),
)
def test_the_validator_accepts_exactly_the_schedules_that_can_work(numbers, capacity, envs, n):
    steps, policy, value, sync = numbers
    keys = (
        "actor_steps_per_tick",
        "policy_updates_per_tick",
        "value_updates_per_tick",
        "sync_interval",
    )

    def validate():
        topology = Topology.parse({"replay_capacity": capacity, **dict(zip(keys, numbers))})
        topology.check(envs, n)
        return topology.describe(envs)["invariants"]

    if min(steps, sync) >= 1 and min(policy, value) >= 0 and capacity >= envs * max(steps, n):
        assert validate()["transitions_per_tick"] == envs * steps
        assert validate()["ticks_held_in_replay"] >= 1
    else:
        with pytest.raises(InputError):
            validate()


def test_the_topology_command():
    flags = "--num-envs 8 --replay-capacity 64 --actor-steps-per-tick 2 --policy-updates-per-tick 1"
    flags += " --value-updates-per-tick 2 --sync-interval 4"
    described = json.loads(command("topology", *flags.split())[0])
    assert [role["name"] for role in described["roles"]] == ["actor", "replay", VALUE, POLICY]
    assert {"from": POLICY, "to": "actor", "kind": "policy_weights"} in described["edges"]
    assert described["invariants"]["max_policy_lag_updates"] == 4
    assert (
        "replay_capacity=7"
        in command("topology", "--num-envs=8", "--replay-capacity=7", status=2)[1]
    )


def test_composing_a_config_and_the_topology_command_import_no_torch():
    python(
        "-c",
        "import sys, pql_hydra.train, pql_hydra.topology, pql_hydra.evaluate, pql_hydra.doctor\n"
        "from pql_hydra import TQC, evaluate_checkpoint, get_algorithm_spec\n"
        "pql_hydra.topology.main([]); pql_hydra.train.main(['device=cpu', '--cfg', 'job'])\n"
        "assert 'torch' not in sys.modules",
    )
