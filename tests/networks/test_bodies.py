"""`algo.body`, through every algorithm and every way that a run is stored."""

import copy
import sys

import numpy as np
import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import (
    ALGOS,
    ROOT,
    differing,
    latest,
    needs,
    resume,
    train,
    trained_weights,
    trainer_of,
)
from torch import nn

from pql_hydra import (
    PPO,
    TQC,
    Agent,
    Batch,
    EnvSpec,
    InputError,
    MLPSACModel,
    SACAlgorithm,
    SACSettings,
    export,
    get_algorithm_spec,
)
from pql_hydra.networks.bodies import body_size, critic_bodies, policy_body
from pql_hydra.optimizers.adam import Adam
from pql_hydra.runtime import compiler
from pql_hydra.runtime.capture import capture

SPEC = EnvSpec(4, (-1.0, -1.0), (1.0, 1.0), privileged_dim=2)
ODD, EXAMPLE = "support.bodies:Odd", "my_network:DenseBody"


@pytest.fixture(autouse=True)
def example_package(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "own_network")


def build(algo="tqc", **keys):
    sizes = {"actor_hidden": [8, 8]}
    if algo != "distill":
        sizes["critic_hidden"] = [8, 8]
    return get_algorithm_spec(algo).build(SPEC, **sizes, **keys)


def test_the_residual_body_is_simbas_encoder():
    (body,) = policy_body("residual", 5, [8, 8], "relu")
    embedding, *blocks = body.layers
    x = torch.randn(3, 5)
    expected = nn.functional.linear(x, embedding.weight, embedding.bias)
    for block in blocks:
        inner = nn.functional.layer_norm(expected, [8]) @ block.up.weight.T + block.up.bias
        assert inner.shape == (3, 32)
        expected = expected + inner.relu() @ block.down.weight.T + block.down.bias
    assert len(blocks) == 2
    torch.testing.assert_close(body(x), nn.functional.layer_norm(expected, [8]))
    torch.testing.assert_close(embedding.weight.T @ embedding.weight, torch.eye(5))


@pytest.mark.parametrize("body", ["residual", ODD])
def test_critics_are_independent_and_the_first_runs_alone(body):
    critic, obs, action = build(body=body, num_critics=3).model.critic, *torch.randn(2, 5, 4)
    features = critic.features(obs, action)
    assert features.shape == (3, 5, 8) and not torch.allclose(features[0], features[1])
    torch.testing.assert_close(critic(obs, action, first_only=True), critic(obs, action)[:1])
    params = list(critic.hidden.parameters())
    grads = torch.autograd.grad(features[1].square().sum(), params, materialize_grads=True)
    with torch.no_grad():
        for param, grad in zip(params, grads):
            param -= grad.sign()
    moved = (critic.features(obs, action) != features).flatten(1).any(1)
    assert moved.tolist() == [False, True, False]


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
@pytest.mark.parametrize("body", ["residual", ODD])
@pytest.mark.parametrize("algo", ALGOS)
def test_an_update_moves_every_parameter_and_its_target(algo, body, optimizer):
    algorithm = build(algo, body=body, optimizer=optimizer, actor_lr=0.01, critic_lr=0.01, tau=0.5)
    before = {name: param.clone() for name, param in algorithm.named_parameters()}
    ones = torch.ones(16)
    for _ in range(2):  # the second in SOAP's bases
        algorithm.update(
            Batch(torch.randn(16, 6), torch.rand(16, 2), ones, ones, torch.randn(16, 6))
        )
    after = dict(algorithm.named_parameters())
    assert differing(before, after) == list(before)
    assert all(param.isfinite().all() for param in after.values())


def test_adam_equals_torchs_on_odd_parameters():
    ours, theirs = (policy_body(ODD, 4, [8], "elu").double() for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    ours, params = ours.float(), list(ours.parameters())
    adam, reference = Adam(params, 0.01, 0, 0.1), torch.optim.AdamW(theirs.parameters(), 0.01)
    reference.param_groups[0]["weight_decay"] = 0
    for x, target in zip(torch.randn(3, 6, 4), torch.randn(3, 6, 8)):
        adam.step(params, torch.autograd.grad((ours(x) - target).square().sum(), params))
        reference.zero_grad()
        (theirs(x.double()) - target).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.1)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.float().state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("body", ["residual", EXAMPLE])
@pytest.mark.parametrize("algo", ["tqc", "ppo", "distill"])
def test_a_quiet_start_acts_near_zero(algo, body):
    quiet, loud = (Agent(build(algo, body=body, quiet_start=x)) for x in (True, False))
    obs = torch.randn(20, 4)
    assert abs(quiet.predict(obs)).max() < 0.03 < abs(loud.predict(obs)).max()


@pytest.mark.parametrize("body", ["mlp", "residual", EXAMPLE])
def test_the_size_is_that_of_the_network(body):
    size, ensemble = (
        body_size(body, 9, [64, 32, 32]),
        critic_bodies(body, 2, 9, [64, 32, 32], "relu", False),
    )
    count = sum(param.numel() for param in ensemble.parameters())
    assert 0.95 * count < 2 * size.weights <= count
    layers = [
        x
        for x in policy_body(body, 9, [64, 32, 32], "relu").modules()
        if type(x).__name__ == "Linear"
    ]
    assert size.widths == [layer.out_features for layer in layers]


@pytest.mark.parametrize("algo", ["tqc", "ppo"])
def test_the_memory_estimate_counts_the_body(algo, monkeypatch):
    monkeypatch.setattr("pql_hydra.training.memory.free_memory", lambda device: 5e7)
    keys = f"algo={algo}", "algo.critic_hidden=[512]"
    trainer_of(*keys).close()
    with pytest.raises(InputError, match=r"algo.critic_hidden=\[512\].*this needs about"):
        trainer_of(*keys, "algo.body=residual")


@pytest.mark.parametrize(
    "keys",
    [
        f"algo=tqc algo.body={EXAMPLE}",
        "algo=ppo algo.body=residual",
    ],
)
def test_a_tick_traces_whole_in_mixed_precision(keys, monkeypatch, caplog):
    graphs = []
    monkeypatch.setattr(
        compiler, "inductor", lambda graph, *_: graphs.append(graph) or graph.forward
    )
    monkeypatch.setattr("pql_hydra.training.fast_paths.has_bfloat16", lambda device: True)
    trainer = trainer_of(*keys.split(), "compile=true", "algo.actor_hidden=[8,8]")
    assert all(x.isfinite().all() for x in trained_weights(trainer, 6).values())
    assert "Compiling failed" not in caplog.text
    assert any("bf16[" in graph.print_readable(False) for graph in graphs)


@pytest.mark.parametrize("body", ["residual", EXAMPLE])
def test_updates_captured_on_fake_cuda_give_the_eager_weights(body):
    eager = build(body=body, optimizer="soap", max_grad_norm=0.5)
    captured, cuda, ones = copy.deepcopy(eager), FakeCuda(), torch.ones(16)
    batch = Batch(torch.randn(16, 6), torch.rand(16, 2), ones, ones, torch.randn(16, 6))
    noise = torch.randn(16, 2)

    def update(algorithm):
        algorithm.value_step(algorithm.value_loss(batch, noise)[0])
        algorithm.policy_step(algorithm.policy_loss(batch, noise)[0])

    with cuda:
        replay = capture(lambda: update(captured), [], cuda.Stream(), "cuda:0", cuda)
        replay()
        replay()
    update(eager)
    update(eager)
    assert len(cuda.graphs) == 1 and not differing(eager.state_dict(), captured.state_dict())


def test_a_run_resumes_exactly_teaches_and_is_inherited():
    body = f"algo.body={ODD}"
    whole = latest(train("whole", body, "max_steps=160"))["agent"]
    train("halves", body, "max_steps=80", "checkpoint.replay=true")
    assert not differing(whole, latest(resume("halves", "max_steps=160"))["agent"])
    assert not differing(whole, TQC.load("whole").agent.state_dict())

    assert trainer_of("init_from=whole").config.algo["body"] == ODD
    with pytest.raises(InputError, match=f"algo.body={ODD}, not residual"):
        trainer_of("init_from=whole", "algo.body=residual")
    student = trainer_of("algo=distill", "algo.teacher=whole", "algo.body=residual")
    assert any(".up." in name for name in trained_weights(student, 2))


@needs("onnx", "onnxruntime")
def test_the_example_exports_to_a_file_that_needs_no_package(monkeypatch):
    import onnxruntime

    train("run", "algo=ppo", f"algo.body={EXAMPLE}", "algo.actor_hidden=[8,8]", "max_steps=64")
    export.main(["checkpoint=run"])
    session = onnxruntime.InferenceSession("policy.onnx", providers=["CPUExecutionProvider"])
    obs = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")
    expected = PPO.load("run").predict(obs)
    for rows in (1, 5):
        (actions,) = session.run(None, {"obs": obs[:rows]})
        np.testing.assert_allclose(actions, expected[:rows], atol=1e-6)
    monkeypatch.setitem(sys.modules, "my_network", None)
    with pytest.raises(InputError, match=f"algo.body={EXAMPLE}: .*PYTHONPATH"):
        PPO.load("run")


@pytest.mark.parametrize("whole", [True, False])
def test_another_body_with_the_same_shapes_is_refused(whole, monkeypatch):
    from support import bodies

    monkeypatch.setattr(bodies, "Twin", type("Twin", (bodies.Sound,), {}), raising=False)
    source, other = (Agent(build(body=f"support.bodies:{name}")) for name in ("Sound", "Twin"))
    source.save("saved.pt", None if whole else source.algorithm.model)
    source.restore("saved.pt")
    with pytest.raises(InputError, match=r"algo\.body=support\.bodies:Sound"):
        other.restore("saved.pt")


def test_a_misspelt_body_and_one_that_an_algorithm_would_ignore_are_refused():
    with pytest.raises(InputError, match=r"mlp, residual or package\.module:Class"):
        trainer_of("algo.body=resnet")
    with pytest.raises(InputError, match="build_model does not use it"):
        trainer_of("algo=td3", "algo.target=support.stateful:Counting", "algo.body=residual")


class WithItsOwnBodyKey(SACAlgorithm):
    class Settings(SACSettings):
        body: str = "wide"

    @classmethod
    def build_model(cls, spec, settings):
        hidden = {"wide": [16]}[settings.body]
        return MLPSACModel(spec, hidden, hidden, False, 2)


def test_a_stored_run_resumes_if_body_is_its_algorithms_own_key(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/networks")
    keys = "algo=sac", "algo.target=test_bodies:WithItsOwnBodyKey"
    with pytest.raises(InputError, match="build_model does not use it"):
        trainer_of(*keys)
    with monkeypatch.context() as earlier_release:  # which had no such key, and so no check
        earlier_release.setattr("pql_hydra.training.trainer.require_body", lambda *_: None)
        train("run", *keys, "max_steps=80")
    assert latest(resume("run", "max_steps=160"))["config"]["algo"]["body"] == "wide"
