"""PPO against rsl_rl on the same data, and against sums worked out by hand."""

import pytest
import torch
from support.runs import needs, trainer_of
from support.toys import toy

from pql_hydra import EnvSpec, RslRlEnv, get_algorithm_spec, make_env
from pql_hydra.algorithms.ppo import advantages
from pql_hydra.core.on_policy import Rollout

NETWORK = {"class_name": "MLPModel", "hidden_dims": [8], "activation": "elu"}


def rsl_runner(worlds, steps, **algorithm):
    from rsl_rl.runners import OnPolicyRunner

    noise = {"class_name": "GaussianDistribution", "init_std": 0.5}
    keys = {"class_name": "PPO", "rnd_cfg": None, "symmetry_cfg": None, **algorithm}
    return OnPolicyRunner(
        worlds,
        {
            "num_steps_per_env": steps,
            "save_interval": 10**9,
            "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
            "actor": {**NETWORK, "distribution_cfg": noise},
            "critic": dict(NETWORK),
            "algorithm": keys,
        },
    )


def linears(module):
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]


@needs("rsl_rl")
def test_advantages_and_losses_equal_rsl_rls():
    """With no time-outs, at which rsl_rl bootstraps from the observation before."""
    steps, worlds = 6, RslRlEnv(make_env("Cartpole", 32, overrides=["preset=cpu"]))
    theirs = rsl_runner(
        worlds, steps, num_learning_epochs=1, num_mini_batches=1, use_clipped_value_loss=False,
        schedule="fixed", gamma=0.9, lam=0.8,
    ).alg  # fmt: skip
    ours = get_algorithm_spec("ppo").build(
        EnvSpec(4, (-1.0,), (1.0,)), actor_hidden=[8], critic_hidden=[8], activation="elu",
        gamma=0.9, gae_lambda=0.8, initial_std=0.5,
    )  # fmt: skip
    critic = [*ours.model.critic.hidden, ours.model.critic.head]
    obs, rewards = torch.randn(steps + 1, 32, 4), torch.randn(steps, 32)
    done, actions = torch.rand(steps, 32) < 0.2, []
    with torch.no_grad():
        for mine, other in zip(linears(ours.model.policy), linears(theirs.actor)):
            mine.load_state_dict(other.state_dict(), strict=False)
        for mine, other in zip(critic, linears(theirs.critic)):
            mine.weight.copy_(other.weight.T)
            mine.bias.copy_(other.bias)
        for t in range(steps):
            actions.append(theirs.act(worlds.grouped(obs[t])))
            theirs.process_env_step(worlds.grouped(obs[t + 1]), rewards[t], done[t], {})
        theirs.compute_returns(worlds.grouped(obs[-1]))
        never = torch.zeros_like(done)
        samples = ours.samples(
            Rollout(obs[:-1], torch.stack(actions), rewards, obs[1:], done, never, ~never, None)
        )
        torch.testing.assert_close(samples.advantage, theirs.storage.advantages)
        torch.testing.assert_close(samples.target, theirs.storage.returns)
        for layers in (linears(ours.model.policy), linears(theirs.actor)):  # so that ratios clip
            layers[-1].bias += 0.15
    batch = type(samples)(*(column.flatten(0, 1) for column in samples))
    losses = theirs.update()[0]
    metrics = {**ours.value_loss(batch)[1], **ours.policy_loss(batch)[1]}
    assert 0.2 < metrics["policy/clipped_share"] < 0.8
    found = metrics["value/loss"], metrics["policy/loss"], -metrics["policy/entropy"]  # as a loss
    expected = [losses[name] for name in ("value", "surrogate", "entropy")]
    assert [x.item() for x in found] == pytest.approx(expected, abs=1e-5)
    assert metrics["policy/kl"].item() == pytest.approx(0.5 * (0.15 / 0.5) ** 2, rel=1e-4)


def test_a_time_out_bootstraps_a_terminal_does_not_and_a_reset_step_is_skipped():
    def flags(*steps):
        return torch.tensor([[t in steps] for t in range(6)])

    rollout = Rollout(None, None, torch.ones(6, 1), None, flags(5), flags(1), ~flags(3), None)
    found = advantages(rollout, torch.zeros(6, 1), torch.full((6, 1), 10.0), 0.5, 0.5)
    assert found[:, 0].tolist() == [6 + 6 / 4, 6, 6, 0, 6 + 1 / 4, 1]


def test_a_rollout_holds_true_last_observations_and_only_the_critic_sees_privileged_ones():
    trainer = trainer_of("algo=ppo", *toy("Counter"), "algo.horizon=12")
    trainer.engine.tick()
    rollout = trainer.engine.rollout
    assert rollout.truncated.any() and rollout.terminated.any()
    assert torch.equal(rollout.next_obs, rollout.obs + torch.tensor([0, 0, 1]))
    algorithm = trainer_of("algo=ppo", *toy("Offset")).agent.algorithm
    obs = torch.randn(1, algorithm.model.spec.critic_dim).repeat(2, 1)
    obs[1, -1] += 1
    actions, values = ([f(x[None]) for x in obs] for f in (algorithm.predict, algorithm.value))
    assert torch.equal(*actions) and not torch.equal(*values)


@needs("rsl_rl")
def test_rsl_rl_trains_through_the_adapter_within_the_tasks_bounds():
    env = make_env("Pendulum", 8, overrides=["preset=cpu", *toy("Counter")])  # which asserts them
    runner = rsl_runner(RslRlEnv(env), 8)
    before = linears(runner.alg.actor)[0].weight.clone()
    runner.learn(2, init_at_random_ep_len=True)
    assert not torch.equal(before, linears(runner.alg.actor)[0].weight)
