"""Each speed trick, beside the plain formula that it stands for."""

import functools
import logging

import pytest
import torch
import torch.nn.functional as F
from support.runs import trained_weights, trainer_of

from pql_hydra import EnvSpec, get_algorithm_spec, tqc_loss
from pql_hydra.core.optimizer import Adam
from pql_hydra.models.critic import CriticEnsemble
from pql_hydra.runtime.compiler import can_compile, compiled

SPEC = EnvSpec(3, (-1.0,) * 2, (1.0,) * 2)


def plain_tqc_loss(quantiles, atoms, drop):
    _, critics, count = quantiles.shape
    targets = atoms.flatten(1).sort(1).values[:, : critics * (count - drop)]
    level = (torch.arange(count) + 0.5)[:, None] / count
    error = targets[:, None, None, :] - quantiles[..., None]
    huber = torch.where(error.abs() > 1, error.abs() - 0.5, 0.5 * error**2)
    return ((level - (error < 0).float()).abs() * huber).mean()


@pytest.mark.parametrize(
    ("size", "critics", "count", "drop"), [(33, 2, 25, 2), (1, 1, 1, 0), (8, 5, 7, 6)]
)
def test_closed_form_quantile_loss(size, critics, count, drop):
    quantiles = (2 * torch.randn(size, critics, count)).requires_grad_()
    atoms = (2 * torch.randn(size, critics, count)).round(decimals=1)  # with ties
    fast, plain = (
        tqc_loss(quantiles, atoms, drop)["value/loss"],
        plain_tqc_loss(quantiles, atoms, drop),
    )
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, quantiles) for x in (fast, plain)), atol=1e-7, rtol=1e-5
    )


@pytest.mark.parametrize("layer_norm", [False, True])
def test_stacked_critics_equal_separate_networks(layer_norm):
    ensemble = CriticEnsemble(SPEC, [8, 6], members=3, outputs=4, layer_norm=layer_norm)
    obs, action = torch.randn(5, 3), torch.randn(5, 2)
    separate = []
    for member in range(3):
        x = torch.cat([obs, action], 1)
        for layer in ensemble.hidden:
            x = F.linear(x, layer.weight[member].T, layer.bias[member, 0])
            x = F.relu(F.layer_norm(x, x.shape[1:]) if layer_norm else x)
        separate.append(F.linear(x, ensemble.head.weight[member].T, ensemble.head.bias[member, 0]))
    stacked, separate = ensemble(obs, action), torch.stack(separate)
    torch.testing.assert_close(stacked, separate)
    torch.testing.assert_close(ensemble(obs, action, first_only=True), separate[:1])
    parameters = list(ensemble.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), parameters) for x in (stacked, separate))
    )


def test_td3_spreads_its_noise_over_the_worlds():
    td3 = get_algorithm_spec("td3").build(SPEC, exploration_min=0.1, exploration_max=0.5)
    obs = torch.zeros(4, 3)
    sigma = td3.sample(obs, torch.ones(4, 2)) - td3.sample(obs, torch.zeros(4, 2))
    torch.testing.assert_close(sigma[:, 0], torch.tensor([0.15, 0.25, 0.35, 0.45]))


@pytest.mark.parametrize("algo", ["tqc", "ddpg"])
def test_compiled_updates_equal_eager_ones_and_threads_change_no_bit(algo, caplog):
    threaded, serial = (
        trainer_of(f"algo={algo}", "compile=true", f"topology={t}") for t in ("pql", "serial")
    )
    weights = trained_weights(threaded, 8)
    assert all(learner.compiled for learner in threaded.engine.learners.values())
    assert "Compiling failed" not in caplog.text
    torch.testing.assert_close(weights, trained_weights(serial, 8), atol=0, rtol=0)
    torch.testing.assert_close(
        weights, trained_weights(trainer_of(f"algo={algo}"), 8), atol=2e-5, rtol=1e-3
    )


def test_later_compiled_calls_reuse_the_graph_and_leave_dynamos_frame_count_alone(monkeypatch):
    """That count is global, so two learners that used it would race."""
    graphs = []

    def backend(graph, inputs, **options):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    double = compiled(lambda x: 2 * x)
    double(torch.ones(2))
    counter = "torch._dynamo.eval_frame.set_fullgraph_compiled_frame_count"
    monkeypatch.setattr(counter, lambda count: pytest.fail("counted"), raising=False)
    assert double(torch.ones(2)).tolist() == [2, 2] and len(graphs) == 1


@pytest.mark.parametrize("traced", [False, True])
def test_adam_equals_torch_adamw(traced):
    ours, theirs = (torch.linspace(-1, 1, 12).view(3, 4).requires_grad_() for _ in range(2))
    step = Adam([ours], lr=0.01, weight_decay=0.3).step
    step = torch.compile(step, backend="eager", fullgraph=True) if traced else step
    plain = torch.optim.AdamW([theirs], lr=0.01, weight_decay=0.3)
    for _ in range(20):
        theirs.grad = torch.randn(3, 4)
        step([ours], [theirs.grad])
        plain.step()
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_a_loss_that_cannot_be_compiled_warns_and_changes_no_result(monkeypatch, caplog):
    sac = get_algorithm_spec("sac").algorithm_class
    value_loss = sac.value_loss

    def branching(self, batch, noise):
        return value_loss(self, batch, noise if noise.sum() > 0 else -noise)

    monkeypatch.setattr(sac, "value_loss", branching)
    keys = "algo=sac", "topology.policy_updates_per_tick=0"
    weights = trained_weights(trainer_of(*keys, "compile=true"), 8)
    assert caplog.text.count("updates run eagerly") == 1
    torch.testing.assert_close(weights, trained_weights(trainer_of(*keys), 8), atol=0, rtol=0)


def test_without_a_compiler_it_warns_once_and_runs_eagerly(monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    can_compile.cache_clear()
    try:
        with caplog.at_level(logging.WARNING):
            trainer = trainer_of("compile=true")
            trained_weights(trainer, 6)
    finally:
        can_compile.cache_clear()
    assert caplog.text.count("No C++ compiler") == 1
    assert trainer.engine.counters.value_updates == 4
