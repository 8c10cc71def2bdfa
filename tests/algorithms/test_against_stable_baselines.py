"""From equal weights, batch and noise, losses and gradients equal those of the peers' own
`train` methods."""

import pytest
import torch

from pql_hydra import Batch, EnvSpec, get_algorithm_spec

sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
SIZE, GAMMA, ALPHA = 64, 0.95, 0.3


def linears(network):
    return [module for module in network.modules() if isinstance(module, torch.nn.Linear)]


def critic_tensors(critic, get):
    """The peer's critics in our stacked layout."""
    for layers in zip(*map(linears, critic.q_networks)):
        yield torch.stack([get(layer.weight).T for layer in layers])
        yield torch.stack([get(layer.bias)[None] for layer in layers])


def policy_tensors(actor, get):
    if hasattr(actor, "log_std"):
        groups = [[layer] for layer in linears(actor.latent_pi)] + [[actor.mu, actor.log_std]]
    else:
        groups = [[layer] for layer in linears(actor.mu)]
    for layers in groups:
        yield torch.cat([get(layer.weight) for layer in layers])
        yield torch.cat([get(layer.bias) for layer in layers])


def load(network, tensors):
    for parameter, value in zip(network.parameters(), tensors):
        parameter.data.copy_(value)


def make_peer(algo):
    import gymnasium

    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-9, 9, (5,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (3,))
    cls = {"sac": sb3.SAC, "td3": sb3.TD3, "tqc": contrib.TQC}[algo]
    extra = {"policy_delay": 1} if algo == "td3" else {"ent_coef": f"auto_{ALPHA}"}
    peer = cls(
        "MlpPolicy", env, learning_rate=0.0, buffer_size=8, gamma=GAMMA, tau=0.0, seed=1,
        device="cpu", policy_kwargs={"net_arch": [32, 24]}, **extra,
    )  # fmt: skip
    peer.set_logger(sb3.common.logger.Logger(None, []))
    for name, parameter in peer.policy.named_parameters():
        if "target" in name:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return peer


@pytest.mark.parametrize("algo", ["sac", "td3", "tqc"])
def test_losses_and_gradients_match(algo, monkeypatch):
    peer = make_peer(algo)
    extra = {} if algo == "td3" else {"initial_alpha": ALPHA}
    ours = get_algorithm_spec(algo).build(
        EnvSpec(5, (-1.0,) * 3, (1.0,) * 3), actor_hidden=[32, 24], critic_hidden=[32, 24], **extra
    )
    load(ours.model.policy, policy_tensors(peer.actor, torch.clone))
    load(ours.model.critic, critic_tensors(peer.critic, torch.clone))
    load(ours.target_critic, critic_tensors(peer.critic_target, torch.clone))
    if algo == "td3":
        load(ours.target_policy, policy_tensors(peer.actor_target, torch.clone))

    done = (torch.rand(SIZE) < 0.2).float()
    obs, next_obs, reward = torch.randn(SIZE, 5), torch.randn(SIZE, 5), 1.5 * torch.randn(SIZE)
    batch = Batch(obs, 2 * torch.rand(SIZE, 3) - 1, reward, GAMMA * (1 - done), next_obs)
    samples = sb3.common.type_aliases.ReplayBufferSamples(
        obs, batch.action, next_obs, done[:, None], reward[:, None]
    )
    monkeypatch.setattr(peer.replay_buffer, "sample", lambda *args, **kwargs: samples)
    critic_grads = []  # the peer's policy step adds to them afterwards
    monkeypatch.setattr(
        peer.critic.optimizer, "step",
        lambda: critic_grads.extend(critic_tensors(peer.critic, lambda p: p.grad.clone())),
    )  # fmt: skip
    torch.manual_seed(2)
    first, second = torch.randn(SIZE, 3), torch.randn(SIZE, 3)
    value_noise, policy_noise = (first, second) if algo == "td3" else (second, first)
    torch.manual_seed(2)
    peer.train(gradient_steps=1, batch_size=SIZE)
    logged = peer.logger.name_to_value

    loss, _ = ours.value_loss(batch, value_noise)
    assert loss.item() == pytest.approx(logged["train/critic_loss"], abs=1e-5)
    grads = torch.autograd.grad(loss, list(ours.model.critic.parameters()))
    torch.testing.assert_close(list(grads), critic_grads, atol=1e-5, rtol=0)

    loss, metrics = ours.policy_loss(batch, policy_noise)
    assert metrics["policy/loss"].item() == pytest.approx(logged["train/actor_loss"], abs=1e-5)
    loss.backward()
    grads = [parameter.grad for parameter in ours.model.policy.parameters()]
    torch.testing.assert_close(
        grads, list(policy_tensors(peer.actor, lambda p: p.grad)), atol=1e-5, rtol=0
    )
    if algo != "td3":
        assert metrics["policy/alpha_loss"].item() == pytest.approx(
            logged["train/ent_coef_loss"], abs=1e-5
        )
        assert ours.log_alpha.grad.item() == pytest.approx(peer.log_ent_coef.grad.item(), abs=1e-5)
