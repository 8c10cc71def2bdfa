import pytest
import torch
from support.runs import needs

from pql_hydra import Batch, EnvSpec, get_algorithm_spec
from pql_hydra.optimizers.soap import Soap

SPEC = EnvSpec(3, (-1.0,) * 2, (1.0,) * 2)


@needs("pytorch_optimizer")
@pytest.mark.parametrize("traced", [False, True])
def test_soap_equals_pytorch_optimizers_through_refreshes(traced):
    """Its first step only finds the bases, which ours does not wait for, so ours is given them."""
    from pytorch_optimizer import SOAP

    stack, vector = torch.randn(2, 5, 4), torch.randn(4)
    theirs = [value.clone().requires_grad_() for value in (*stack, vector)]
    peer = SOAP(
        theirs,
        0.01,
        (0.9, 0.99),
        0.99,
        weight_decay=0.3,
        precondition_frequency=5,
        correct_bias=True,
    )
    ours = Soap([stack, vector], 0.01, weight_decay=0.3)
    step = torch.compile(ours.step, backend="eager", fullgraph=True) if traced else ours.step

    def peer_step():
        grads = torch.randn(2, 5, 4) * torch.arange(1, 5), torch.randn(4)
        for param, grad in zip(theirs, (*grads[0], grads[1])):
            param.grad = grad.clone()
        peer.step()
        return grads

    peer_step()
    for index, side in enumerate(("left", "right")):
        for name, key in ((f"{side}0", "Q"), (f"{side}_covariance0", "GG")):
            ours.get_buffer(name).copy_(
                torch.stack([peer.state[p][key][index] for p in theirs[:2]])
            )
    start = stack.clone()
    for _ in range(22):
        step([stack, vector], peer_step())
        if peer.param_groups[0]["step"] % 5 == 1:
            ours.refresh()
    assert (stack - start).abs().max() > 0.05
    torch.testing.assert_close([*stack, vector], [p.detach() for p in theirs], atol=2e-5, rtol=0)


def test_refreshing_finds_the_eigenvectors_and_survives_empty_covariances():
    weight = torch.zeros(4, 3)
    soap = Soap([weight], 0.01)
    soap.refresh()
    torch.testing.assert_close(soap.left0.abs(), torch.eye(4))
    mixing = torch.linalg.qr(torch.randn(4, 4)).Q * torch.tensor([1.0, 2, 4, 8])
    for _ in range(50):
        soap.step([weight], [mixing @ torch.randn(4, 3)])
    momentum = soap.left0 @ soap.mean0 @ soap.right0.T
    for _ in range(30):
        soap.refresh()
    values = torch.linalg.eigvalsh(soap.left_covariance0).flip(0)
    rotated = soap.left0.T @ soap.left_covariance0 @ soap.left0
    torch.testing.assert_close(rotated, values.diag(), atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(soap.left0 @ soap.mean0 @ soap.right0.T, momentum, atol=1e-4, rtol=0)


@pytest.mark.parametrize("algo", ["sac", "td3", "tqc"])
def test_every_weight_matrix_but_the_critics_head_is_rotated_and_update_refreshes(algo):
    algorithm = get_algorithm_spec(algo).build(
        SPEC, optimizer="soap", actor_hidden=[8], critic_hidden=[8, 8]
    )
    assert algorithm.critic_optimizer.rotated == [0, 2] == algorithm.policy_optimizer.rotated
    obs = torch.randn(9, 3)
    algorithm.update(Batch(obs, torch.rand(9, 2), torch.rand(9), torch.rand(9), obs))
    assert algorithm.policy_optimizer.left0.count_nonzero() > 8


def test_products_in_bfloat16_take_nearly_the_same_steps_and_keep_float32_state():
    mixing = torch.linalg.qr(torch.randn(6, 6)).Q * torch.tensor([1.0, 2, 4, 8, 16, 32])
    exact, rounded = torch.zeros(6, 4), torch.zeros(6, 4)
    optimizers = Soap([exact], 0.01), Soap([rounded], 0.01)
    optimizers[1].product_dtype = torch.bfloat16
    for update in range(100):
        grad = mixing @ (torch.randn(6, 4) + 0.5) * torch.tensor([1.0, 2, 4, 8])
        for optimizer, weight in zip(optimizers, (exact, rounded)):
            optimizer.step([weight], [grad])
            if update % 10 == 9:
                optimizer.refresh()
    assert 0 < (rounded - exact).norm() < 0.05 * exact.norm()
    assert {x.dtype for x in optimizers[1].buffers()} == {torch.float32}
