"""PPO as a whole: it learns, and its learning rate follows the KL divergence."""

import statistics

import pytest
import torch
from support.point_mass import POINT_MASS
from support.runs import differing, summary, train, trained_weights, trainer_of
from torch.distributions import Normal, kl_divergence

KEYS = ["algo=ppo", POINT_MASS, "num_envs=128", "eval.episodes=128", "algo.gamma=0.8"]
NO_DECAY = ["algo.lr_final_scale=1", "algo.lr_halving_updates=null"]


def test_it_improves_a_policy_whose_actions_pay_only_later():
    before = summary(train("untrained", *KEYS, "max_steps=512"))["eval_return"]
    after = summary(train("trained", *KEYS, "max_steps=15360"))["eval_return"]
    assert before < -4 and after > -1.5


def divergences_and_learning_rates(rollouts, *keys):
    """The KL is measured here, between the policies before and after each rollout's updates."""
    trainer = trainer_of(*KEYS, *NO_DECAY, "algo.optimizer=adam", *keys)
    algorithm, obs = trainer.agent.algorithm, torch.randn(256, 1)

    @torch.no_grad()
    def policy():
        mean, log_std = algorithm.distribution(obs)
        return Normal(mean, log_std.exp())

    trainer.engine.tick()  # which only fills the normaliser
    divergences, learning_rates = [], []
    for _ in range(rollouts):
        before = policy()
        trainer.engine.tick()
        with trainer.engine.paused():
            divergences.append(kl_divergence(before, policy()).mean().item())
            learning_rates.append(trainer.engine.collect()["policy/lr"])
    return divergences, learning_rates


@pytest.mark.parametrize(("start", "target"), [(1e-2, 1e-5), (2e-5, 1e-4)])
def test_the_learning_rate_moves_until_the_kl_meets_its_target(start, target):
    divergences, _ = divergences_and_learning_rates(
        24, f"algo.actor_lr={start}", f"algo.target_kl={target}"
    )
    assert not target / 30 < divergences[0] < target * 30
    assert target / 3 < statistics.median(divergences[-8:]) < target * 3


def test_without_a_target_the_learning_rate_ignores_the_kl():
    _, learning_rates = divergences_and_learning_rates(
        3, "algo.actor_lr=0.001", "algo.target_kl=null"
    )
    assert learning_rates == pytest.approx([0.001] * 3)


def test_inductors_code_gives_the_eager_rollouts_and_weights(caplog):
    """With Adam, which compiles sooner. test_fast_paths.py runs SOAP through Inductor."""
    keys = "algo=ppo", "algo.optimizer=adam", "mixed_precision=false"
    compiled, eager = trainer_of(*keys, "compile=true"), trainer_of(*keys)
    start = trained_weights(eager, 0)
    found, expected = trained_weights(compiled, 4), trained_weights(eager, 4)
    assert "eagerly" not in caplog.text and "Compiling failed" not in caplog.text
    assert any(".policy." in name for name in differing(start, expected))
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)
    torch.testing.assert_close(compiled.engine.rollout, eager.engine.rollout, atol=1e-4, rtol=1e-3)
