import numpy as np
import pytest
import torch
from support.runs import ALGOS, differing

from pql_hydra import (
    Agent,
    Batch,
    EnvSpec,
    InputError,
    MLPTD3Model,
    MLPTQCModel,
    get_algorithm_spec,
)
from pql_hydra.observations.normalizer import Normalizer
from pql_hydra.optimizers.adam import Adam

SPEC = EnvSpec(4, (-1.0, 0.5), (3.0, 0.75), privileged_dim=2)


def agent_of(algo="tqc", spec=SPEC, **keys):
    return Agent(
        get_algorithm_spec(algo).build(spec, **{"actor_hidden": [8], "critic_hidden": [8], **keys})
    )


def batch_of(size=16):
    ones = torch.ones(size)
    return Batch(torch.randn(size, 6), torch.rand(size, 2), ones, 0.9 * ones, torch.randn(size, 6))


def test_get_weights_gives_copies_with_buffers():
    agent = agent_of()
    weights = agent.get_weights()
    weights["normalizer.shift"][:] = 5
    assert not agent.normalizer.shift.any()
    agent.set_weights(weights)
    assert (agent.normalizer.shift == 5).all()


def test_sync_blends_by_decay():
    source, target = MLPTQCModel(SPEC, [8], [8]), MLPTQCModel(SPEC, [8], [8])
    new, old = source.get_weights(), target.get_weights()
    source.sync_weights_to(target, decay=0.75)
    for name, value in target.get_weights().items():
        np.testing.assert_allclose(value, 0.75 * old[name] + 0.25 * new[name], atol=1e-7)
    source.sync_weights_to(target)
    assert not differing(source.state_dict(), target.state_dict())


def test_sync_refuses_itself_another_class_and_other_shapes():
    model, wider = MLPTQCModel(SPEC, [8], [8]), MLPTQCModel(SPEC, [8], [9])
    before = wider.get_weights()
    with pytest.raises(ValueError, match="itself"):
        model.sync_weights_to(model)
    with pytest.raises(TypeError, match="MLPTD3Model"):
        model.sync_weights_to(MLPTD3Model(SPEC, [8], [8]))
    with pytest.raises(ValueError, match="shape"):
        model.sync_weights_to(wider)
    assert all((before[name] == value).all() for name, value in wider.get_weights().items())


def test_tqc_model_shapes_and_bounds():
    model = MLPTQCModel(SPEC, [8], [8], num_critics=3, num_quantiles=7)
    obs = 100 * torch.randn(5, 6)
    action = model.sample_actions(obs)
    assert action.shape == (5, 2) and action.abs().max() <= 1
    assert model.quantile_values(obs, action).shape == (5, 3, 7)


@pytest.mark.parametrize("algo", ALGOS)
def test_only_the_critics_see_privileged_columns(algo):
    agent, obs = agent_of(algo), torch.randn(5, 6)
    other = torch.cat([obs[:, :4], obs[:, 4:] + 1], 1)
    assert (agent.predict(obs) == agent.predict(other)).all()
    np.testing.assert_allclose(agent.predict(obs), agent.predict(obs[:, :4]), atol=1e-6)
    critic, action = agent.algorithm.model.critic, torch.zeros(5, 2)
    assert not torch.allclose(critic(obs, action), critic(other, action))


@pytest.mark.parametrize("algo", ALGOS)
def test_update_moves_policy_critic_and_target(algo):
    algorithm = agent_of(algo).algorithm
    before = {name: value.clone() for name, value in algorithm.state_dict().items()}
    metrics = algorithm.update(batch_of())
    moved = differing(before, algorithm.state_dict())
    for part in ("model.policy", "model.critic", "model.average_policy", "target_critic"):
        assert any(name.startswith(part) for name in moved), part
    assert {"value/loss", "policy/loss", "value/q_mean"} <= metrics.keys()


def test_actions_reach_each_joints_own_bounds():
    actions = agent_of().to_task_units(torch.tensor([[-1.0, -1.0], [0.0, 0.0], [1.0, 1.0]]))
    assert actions.tolist() == [[-1.0, 0.5], [1.0, 0.625], [3.0, 0.75]]


def test_predict_takes_one_row_or_many_and_names_a_wrong_shape():
    agent = agent_of()
    assert agent.predict([0.0] * 4).shape == (2,)
    assert agent.sample(np.zeros((3, 4))).shape == (3, 2)
    with pytest.raises(InputError, match=r"\[3, 5\]"):
        agent.predict(np.zeros((3, 5)))


def test_save_and_restore_the_agent_or_one_model():
    source, whole, part, alone = (agent_of() for _ in range(4))
    source.algorithm.update(batch_of())
    source.save("agent.pt")
    whole.restore("agent.pt", map_location="cpu")
    assert not differing(source.state_dict(), whole.state_dict())

    source.save("policy.pt", model=source.algorithm.model.policy)
    for agent, file in ((part, "agent.pt"), (alone, "policy.pt")):
        agent.restore(file, model=agent.algorithm.model.policy)
        changed = differing(source.algorithm.model.state_dict(), agent.algorithm.model.state_dict())
        assert changed and not any(name.startswith("policy.") for name in changed)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"spec": EnvSpec(5, (-1.0,), (1.0,))}, "other dimensions"),
        ({"critic_hidden": [9]}, "other networks"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(other, message):
    agent_of(**other).save("other.pt")
    agent = agent_of()
    before = {name: value.clone() for name, value in agent.state_dict().items()}
    with pytest.raises(InputError, match=message):
        agent.restore("other.pt")
    assert not differing(before, agent.state_dict())


def test_normalizer_equals_the_moments_of_the_valid_rows():
    normalizer, kept = Normalizer([True] * 3), []
    for share in (0.0, 0.5, 1.0, 0.3):
        obs, valid = 100 + 50 * torch.randn(200, 3), torch.rand(200) < share
        obs[~valid] = float("nan")
        normalizer.update(obs, valid)
        kept.append(obs[valid])
    rows = torch.cat(kept)
    expected = (rows - rows.mean(0)) / rows.std(0, correction=0)
    torch.testing.assert_close(normalizer(rows), expected, atol=1e-5, rtol=0)


def test_adam_equals_torch_adamw_with_clipping_and_a_schedule():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 1, 12).reshape(3, 4)) for _ in range(2))
    adam = Adam([ours], 0.01, weight_decay=0.1, max_grad_norm=3.0)
    reference = torch.optim.AdamW([theirs], 0.01, weight_decay=0.1)
    for step in range(6):
        theirs.grad = step * torch.randn(3, 4)
        adam.scale_lr(1 - step / 10)
        adam.step([ours], [theirs.grad.T.contiguous().T])  # in another layout
        reference.param_groups[0]["lr"] = 0.01 * (1 - step / 10)
        torch.nn.utils.clip_grad_norm_([theirs], 3.0)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_registry_ignores_case_and_suggests():
    assert get_algorithm_spec("TQC").name == "tqc"
    with pytest.raises(InputError, match="Did you mean tqc"):
        get_algorithm_spec("tcq")
