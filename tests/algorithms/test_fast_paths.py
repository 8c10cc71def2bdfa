"""Each speed trick, beside the plain formula that it stands for."""

import logging
import re

import pytest
import torch
import torch.nn.functional as F
from support.runs import differing, latest, needs, resume, train, trained_weights, trainer_of

from pql_hydra import EnvSpec, get_algorithm_spec, tqc_loss
from pql_hydra.networks.actor_critic import MLPTQCModel
from pql_hydra.optimizers.adam import Adam
from pql_hydra.runtime.compiler import Compiled, can_compile

SPEC = EnvSpec(3, (-1.0,) * 2, (1.0,) * 2)


def plain_tqc_loss(quantiles, atoms, drop, threshold):
    _, critics, count = quantiles.shape
    targets = atoms.flatten(1).sort(1).values[:, : critics * (count - drop)]
    level = (torch.arange(count) + 0.5)[:, None] / count
    error = targets[:, None, None, :] - quantiles[..., None]
    delta = float(0.5 * atoms.abs().mean()) if threshold == "auto" else threshold
    huber = F.huber_loss(error, torch.zeros_like(error), reduction="none", delta=delta)
    return ((level - (error < 0).float()).abs() * huber).mean()


@pytest.mark.parametrize(
    ("size", "critics", "count", "drop"), [(33, 2, 25, 2), (1, 1, 1, 0), (8, 5, 7, 6)]
)
@pytest.mark.parametrize("threshold", [1.0, 2.5, "auto"])
def test_closed_form_quantile_loss(size, critics, count, drop, threshold):
    quantiles = (2 * torch.randn(size, critics, count)).requires_grad_()
    atoms = (2 * torch.randn(size, critics, count)).round(decimals=1)  # with ties
    fast, plain = (
        tqc_loss(quantiles, atoms, drop, threshold)["value/loss"],
        plain_tqc_loss(quantiles, atoms, drop, threshold),
    )
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, quantiles) for x in (fast, plain)), atol=1e-7, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("activation", "layer_norm", "traced"),
    [("relu", False, False), ("silu", True, False), ("relu", True, True), ("elu", True, True)],
)
def test_stacked_critics_equal_separate_networks(activation, layer_norm, traced):
    ensemble = MLPTQCModel(SPEC, [4], [8, 6], layer_norm, 3, 4, activation=activation).critic
    call = torch.compile(ensemble, backend="eager", fullgraph=True) if traced else ensemble
    obs, action = torch.randn(5, 3), torch.randn(5, 2)
    separate = []
    for member in range(3):
        x = torch.cat([obs, action], 1)
        for layer in ensemble.hidden:
            x = F.linear(x, layer.weight[member].T, layer.bias[member, 0])
            x = getattr(F, activation)(F.layer_norm(x, x.shape[1:]) if layer_norm else x)
        separate.append(F.linear(x, ensemble.head.weight[member].T, ensemble.head.bias[member, 0]))
    stacked, separate = call(obs, action), torch.stack(separate)
    torch.testing.assert_close(stacked, separate)
    torch.testing.assert_close(ensemble(obs, action, first_only=True), separate[:1])
    parameters = list(ensemble.parameters())
    gradients = (torch.autograd.grad(x.square().sum(), parameters) for x in (stacked, separate))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_a_quiet_start_has_no_opinion_and_little_noise():
    sac, obs = get_algorithm_spec("sac").build(SPEC, quiet_start=True), torch.randn(50, 3)
    assert sac.predict(obs).abs().max() < 0.02 > sac.model.critic(obs, obs[:, :2]).abs().max()
    sigma = sac.sample(obs, torch.ones(50, 2)).atanh()
    torch.testing.assert_close(sigma, torch.full_like(sigma, -1).exp(), atol=0.02, rtol=0)


def test_td3_spreads_its_noise_over_the_worlds():
    td3 = get_algorithm_spec("td3").build(SPEC, exploration_min=0.1, exploration_max=0.5)
    obs = torch.zeros(4, 3)
    sigma = td3.sample(obs, torch.ones(4, 2)) - td3.sample(obs, torch.zeros(4, 2))
    torch.testing.assert_close(sigma[:, 0], torch.tensor([0.15, 0.25, 0.35, 0.45]))


def test_a_compiled_tick_equals_an_eager_one_and_threads_change_no_bit(caplog):
    """SOAP's bases are ill-defined where a covariance has no full rank, and magnify rounding
    there, so the comparison ends before the first refresh is used."""
    keys = "mixed_precision=false", "topology.value_updates_per_tick=4"
    threaded, serial = (
        trainer_of(*keys, "compile=true", f"topology={t}") for t in ("pql", "serial")
    )
    eager = trainer_of(*keys)
    compiled, plain = (
        {**trained_weights(x, 5), "rows": x.engine.staged.rows} for x in (threaded, eager)
    )
    for name in compiled:
        if not re.search(r"(left|right|mean|square)\d", name):
            torch.testing.assert_close(compiled[name], plain[name], atol=2e-4, rtol=1e-3, msg=name)
    assert "Compiling failed" not in caplog.text
    assert not differing(trained_weights(threaded, 15), trained_weights(serial, 20))


@pytest.mark.parametrize(
    ("algo", "task"), [("ddpg", "Cartpole"), pytest.param("sac", "Ant", marks=needs("mujoco"))]
)
def test_a_tick_traces_whole_and_once_and_a_resume_is_exact(algo, task, graphs, caplog):
    keys = [f"algo={algo}", f"task={task}", "compile=true", "mixed_precision=false"]
    whole = latest(train("whole", *keys, "max_steps=320"))["agent"]
    assert len(graphs) == {"Cartpole": 6, "Ant": 7}[task] and "Compiling failed" not in caplog.text
    if task == "Cartpole":
        train("halves", *keys, "checkpoint.replay=true")
        assert not differing(whole, latest(resume("halves", "max_steps=320"))["agent"])


@pytest.mark.parametrize(
    "keys",
    ["algo=ppo", "algo=distill algo.teacher=teacher", "algo=sac algo.critic_head=categorical"],
)
def test_rollouts_and_categorical_critics_trace_whole_and_once(keys, graphs, caplog):
    if "teacher" in keys:
        train("teacher", "max_steps=8")
    trainer = trainer_of(*keys.split(), "compile=true", "mixed_precision=false")
    trained_weights(trainer, 8)
    traced = len(graphs)
    trained_weights(trainer, 8)
    assert 0 < traced == len(graphs) and "Compiling failed" not in caplog.text


@needs("mujoco")
def test_a_compiled_policy_gives_the_simulator_contiguous_actions(graphs):
    actor = trainer_of("task=Ant", "compile=true").engine.actor
    actor.use_compiled()
    with torch.no_grad():
        _, command = actor._act(torch.zeros_like(actor.noise))
    assert command.is_contiguous() and command.shape[1] > 1


def test_later_compiled_calls_reuse_the_graph_and_leave_dynamos_frame_count_alone(
    graphs, monkeypatch
):
    """That count is global, so two learners that used it would race."""
    double = Compiled(lambda x: 2 * x, "cpu")
    double(torch.ones(2))
    counter = "torch._dynamo.eval_frame.set_fullgraph_compiled_frame_count"
    monkeypatch.setattr(counter, lambda count: pytest.fail("counted"), raising=False)
    assert double(torch.ones(2)).tolist() == [2, 2] and len(graphs) == 1


@pytest.mark.parametrize("state", ["in place", "rebound", "in Python"])
def test_repeating_a_call_skips_dynamo_only_where_that_changes_nothing(state, graphs):
    class Holder:
        def __init__(self):
            self.total, self.count = torch.zeros(()), 0

    holder = Holder()

    def advance():
        if state == "in place":
            holder.total.add_(1)
        elif state == "rebound":
            holder.total = holder.total + 1
        else:
            holder.count += 1
        return holder.total + holder.count

    call = Compiled(advance, "cpu")
    assert [call().item(), call().item(), call.again().item()] == [1, 2, 3]
    if state == "in place":
        call._later = None
    assert call.again().item() == 4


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


def test_a_loss_that_cannot_be_compiled_warns_and_changes_no_result(graphs, monkeypatch, caplog):
    sac = get_algorithm_spec("sac").algorithm_class
    value_loss = sac.value_loss

    def branching(self, batch, noise):
        return value_loss(self, batch, noise if noise.sum() > 0 else -noise)

    monkeypatch.setattr(sac, "value_loss", branching)
    monkeypatch.setattr("pql_hydra.runtime.actor.Actor.use_compiled", lambda actor: None)
    keys = "algo=sac", "topology.policy_updates_per_tick=0", "mixed_precision=false"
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
