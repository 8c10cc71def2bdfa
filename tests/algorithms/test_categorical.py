import pytest
import torch
from support.runs import CATEGORICAL, config_of, rows, train
from support.toys import toy

from pql_hydra import Batch, EnvSpec, InputError, get_algorithm_spec
from pql_hydra.algorithms.categorical import project, project_every_pair
from pql_hydra.networks.heads import CategoricalHead


@pytest.mark.parametrize(
    "support", [torch.linspace(-3, 3, 7), CategoricalHead(1, 1, 11, False, 3.0).support]
)
def test_the_projection_equals_a_plain_loop(support):
    count, atoms = len(support), support.tolist()
    returns, probabilities = 2 * torch.randn(count, 20), torch.randn(count, 20).softmax(0)
    returns[:, 0], returns[:, 1] = support, 0.3  # exactly on the atoms, and after a terminal
    expected = torch.zeros(count, 20)
    for row in range(20):
        for value, mass in zip(returns[:, row].tolist(), probabilities[:, row].tolist()):
            value = min(max(value, atoms[0]), atoms[-1])
            low = max(index for index in range(count - 1) if atoms[index] <= value)
            share = (value - atoms[low]) / (atoms[low + 1] - atoms[low])
            expected[low, row] += mass * (1 - share)
            expected[low + 1, row] += mass * share
    for form in (project, project_every_pair):
        torch.testing.assert_close(form(returns, probabilities, support), expected)


@pytest.mark.parametrize(("algo", "reward"), [("sac", -0.02), ("td3", 1.5)])
def test_one_support_learns_small_and_large_values(algo, reward):
    keys = {"critic_hidden": [16], "actor_hidden": [4], "critic_lr": 0.02, "tau": 1.0}
    algorithm = get_algorithm_spec(algo).build(
        EnvSpec(1, (-1.0,), (1.0,)),
        critic_head="categorical",
        **keys,
        **{"alpha": 0} if algo == "sac" else {},
    )
    obs, action = torch.ones(16, 1), torch.linspace(-1, 1, 16)[:, None]
    batch = Batch(obs, action, torch.full((16,), reward), torch.full((16,), 0.5), obs)
    for _ in range(300):
        algorithm.value_step(algorithm.value_loss(batch, torch.randn(16, 1))[0])
    value = algorithm.model.critic(obs, action).mean().item()
    assert value == pytest.approx(2 * reward, rel=0.05, abs=0.01)


def test_returns_beyond_the_support_get_a_warning():
    run = train("run", *CATEGORICAL[2], *toy("Constant"), "task.reward_scale=1000")
    assert rows(run)[-1]["value/clipped_share"] > 0.9
    assert "algo.value_range" in (run / "train.log").read_text()


@pytest.mark.parametrize(
    ("algo", "key"),
    [
        ("tqc", "algo.critic_head=categorical"),
        ("ppo", "algo.critic_head=scalar"),
        ("ppo", "algo.tau=0.1"),
        ("ppo", "+algo.n_step=3"),
        ("ppo", "topology.sync_interval=1"),
        ("ppo", "topology=multi_gpu"),
        ("distill", "algo.gamma=0.9"),
        ("sac", "algo.clip_range=0.1"),
        ("sac", "algo.teacher=run"),
    ],
)
def test_a_key_that_does_not_apply_is_refused_by_name(algo, key):
    with pytest.raises(InputError, match=key.lstrip("+").partition("=")[0]):
        config_of(f"algo={algo}", key, "preset=cpu")


@pytest.mark.parametrize("penalty", [0, 0.01])
def test_only_the_penalty_brings_a_saturated_policy_back(penalty):
    spec, obs = EnvSpec(1, (-1.0,), (1.0,)), torch.ones(4, 1)
    algorithm = get_algorithm_spec("td3").build(spec, saturation_penalty=penalty)
    bias = algorithm.model.policy.net[-1].bias
    bias.data.fill_(20)
    loss = algorithm.policy_loss(Batch(obs, None, None, None, None), None)[0]
    assert (torch.autograd.grad(loss, bias)[0].item() > 0) == bool(penalty)
