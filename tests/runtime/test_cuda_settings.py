"""torch's process-wide settings for CUDA. A CPU build keeps them too, but no kernel reads them."""

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import trained_weights, trainer_of
from torch.overrides import TorchFunctionMode

from pql_hydra.envs.global_random import GlobalRandom
from pql_hydra.runtime import inductor
from pql_hydra.tasks.pendulum import Pendulum
from pql_hydra.training.fast_paths import FastPaths

MATMUL = torch.backends.cuda.matmul
NEW_API = hasattr(MATMUL, "fp32_precision")
PRODUCTS = {"linear", "matmul", "__matmul__", "addmm", "baddbmm", "bmm", "mm"}


def tf32_is_on():
    return MATMUL.fp32_precision == "tf32" if NEW_API else MATMUL.allow_tf32


def switches():
    try:
        old = MATMUL.allow_tf32
    except RuntimeError:
        old = "unreadable"
    return old, getattr(MATMUL, "fp32_precision", None)


class Products(TorchFunctionMode):
    """Notes whether TF32 is on at each matrix product."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in PRODUCTS:
            self.seen.add(tf32_is_on())
        return func(*args, **(kwargs or {}))


@pytest.fixture
def untouched_switches():
    yield
    MATMUL.allow_tf32 = False
    if NEW_API:
        MATMUL.fp32_precision = "none"


@pytest.mark.parametrize(
    ("algo", "mixed", "switch", "value"),
    [
        ("tqc", True, "allow_tf32", False),
        ("ppo", True, "allow_tf32", False),
        ("ppo", False, "allow_tf32", False),
        ("tqc", True, "allow_tf32", True),
        ("tqc", True, "fp32_precision", "tf32"),
        ("ppo", True, "fp32_precision", "ieee"),
    ],
)
def test_tf32_is_for_the_networks_and_the_task_keeps_the_programs_setting(
    algo, mixed, switch, value, monkeypatch, untouched_switches
):
    if switch == "fp32_precision" and not NEW_API:
        pytest.skip("this torch has one switch")
    setattr(MATMUL, switch, value)
    before, program, in_task, step = switches(), tf32_is_on(), set(), Pendulum.step

    def watched_step(task, action):
        in_task.add(tf32_is_on())
        return step(task, action)

    monkeypatch.setattr(Pendulum, "step", watched_step)
    monkeypatch.setattr(
        "pql_hydra.training.trainer.fast_paths_of", lambda *_: FastPaths(mixed, True, {})
    )
    FakeCuda().stand_in(monkeypatch)
    keys = f"algo={algo}", "algo.optimizer=adam", f"mixed_precision={mixed}", "cuda_graphs=false"
    trainer = trainer_of(*keys)
    with Products() as products:
        trained_weights(trainer, 6)
    assert products.seen == {mixed} and in_task == {program} and switches() == before


@pytest.mark.parametrize(("device_type", "matches"), [("cpu", False), ("cuda", True)])
def test_the_pattern_matcher_which_pads_matrices_is_off_only_on_a_cpu(device_type, matches):
    assert inductor.options_for(device_type).get("pattern_matcher", True) == matches


def test_an_evaluation_that_reseeds_cuda_leaves_trainings_draws_alone(monkeypatch):
    """A CPU's generator stands in for the GPU's."""
    gpu = torch.Generator().manual_seed(7)
    monkeypatch.setattr(torch.cuda, "default_generators", (gpu,))
    program, training, evaluation = gpu.get_state(), GlobalRandom(), GlobalRandom()

    def draw(owner, seed=None):
        with owner.in_use(seed):
            return float(torch.rand((), generator=gpu))

    draws = [draw(training, seed=1)]
    with evaluation.in_use(2):
        gpu.manual_seed(2)  # as torch.manual_seed does
    draws.append(draw(training))
    resumed = GlobalRandom()
    resumed.load_state_dict(training.state_dict())
    draws.append(draw(resumed))
    assert draws == torch.rand(3, generator=torch.Generator().manual_seed(1)).tolist()
    assert gpu.get_state().equal(program)
    resumed.load_state_dict({k: x for k, x in training.state_dict().items() if k != "cuda"})
