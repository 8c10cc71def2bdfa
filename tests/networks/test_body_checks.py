import pytest
import torch

from pql_hydra import InputError
from pql_hydra.networks.body_checks import check_body

MISTAKES = {
    "Absent": "has no Module class Absent",
    "NoActivation": r"TypeError.*\n.*Class\(inputs=5, hidden=\[8\], activation\)",
    "Narrow": r"gave \[7, 7\], not \[7, 8\]",
    "Pair": "gave a tuple",
    "Misfit": r"shapes cannot be multiplied.*bodies.py, line \d+",
    "NotFinite": "not finite",
    "Dropout": "random numbers",
    "BatchNorm": "changes norm.running_mean",
    "BatchMean": "alone than in a batch",
    "Gated": "alone than in a batch",
    "Lazy": "layer.weight is in a lazy module",
    "Squeezed": "alone than in a batch",
    "Counts": "changes calls",
    "Moody": r"after \.eval",
    "InPlace": "overwrites its input",
    "PlainTensor": "phase is a plain tensor",
    "PlainList": "checkpoint would lose them",
    "Unseeded": "do not follow the seed",
    "Unused": "spare.weight gets no gradient",
    "Detached": "no gradient passes",
    "Branching": "reads a tensor's value",
    "NoDevice": "without device=",
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(name):
    with pytest.raises(InputError, match=f"^algo.body=support.bodies:{name}: .*{MISTAKES[name]}"):
        check_body(f"support.bodies:{name}", 5, [8], "elu")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_sound_body_passes_and_the_check_draws_nothing(mode):
    before = torch.get_rng_state()
    with mode():
        check_body("support.bodies:Odd", 5, [8], "elu")
    assert torch.get_rng_state().equal(before)
