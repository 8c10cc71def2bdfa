"""`algo.symmetry` in a run: its batches, its capture, its summary and its resume."""

import copy
import random

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.robots import HUMANOID, robot
from support.runs import config_of, differing, needs, trained_weights, trainer_of

from pql_hydra.algorithms import distill
from pql_hydra.core.batch import Batch
from pql_hydra.core.parts import POLICY
from pql_hydra.errors import InputError
from pql_hydra.storage.checkpoint import read_checkpoint, write_checkpoint
from pql_hydra.symmetry.choice import Symmetry
from pql_hydra.symmetry.mirror import Mirror, SignedPermutation
from pql_hydra.symmetry.transform import MirrorHalf
from pql_hydra.training.trainer import Trainer

ENGINES = {
    "sac": ["algo=sac", "algo.warmup_steps=8", "algo.n_step=1", "algo.optimizer=adam"],
    "ppo": ["algo=ppo", "algo.horizon=2", "algo.epochs=1", "algo.optimizer=adam"],
}
SWAP = SignedPermutation([1, 0], [-1.0, -1.0])
TOY = Mirror(SignedPermutation([1, 0, 2], [1.0, 1.0, 1.0]), SWAP, {2: 7.0}, 0.01)


@pytest.fixture
def given_mirror(monkeypatch):
    """Pendulum has no model to search, so it is given its mirror."""
    obs = SignedPermutation([0, 1, 2], [1.0, -1.0, -1.0])
    symmetry = Symmetry(Mirror(obs, SignedPermutation([0], [-1.0]), {}, 0.01))
    monkeypatch.setattr(Symmetry, "of_new_run", lambda *arguments: symmetry)


def test_every_second_row_is_mirrored_unless_a_constant_has_moved():
    obs, action = torch.tensor([[1.0, 2, 7]] * 4), torch.tensor([[0.1, 0.2]] * 4)
    next_obs = torch.tensor([[3.0, 4, 7]] * 3 + [[3, 4, 8]])
    batch = Batch(obs, action, torch.rand(4), torch.rand(4), next_obs)
    expected = copy.deepcopy(batch)
    expected.obs[1], expected.next_obs[1] = torch.tensor([[2.0, 1, 7], [4, 3, 7]])
    expected.action[1] = torch.tensor([-0.2, -0.1])
    torch.testing.assert_close(MirrorHalf(TOY)(batch), expected)
    student = MirrorHalf(TOY)(distill.Samples(obs[:2, :2], action[:2], *torch.ones(3, 2, 1)))
    assert torch.equal(student.obs, expected.obs[:2, :2])
    assert torch.equal(student.label, expected.action[:2])


def test_ppo_keeps_log_probabilities_and_measures_its_kl_on_visited_states(given_mirror):
    engine = trainer_of(*ENGINES["ppo"], "algo.quiet_start=false").engine
    engine.actor.work()
    engine.samples.refresh()
    learner = engine.learners[POLICY]
    next(learner.batches.sample(learner.generator))
    raw = learner.batches.unpack()
    mixed = learner._transform(raw)
    assert torch.equal(mixed.log_prob, raw.log_prob)
    assert torch.equal(mixed.action[1::2], -raw.action[1::2])
    # The policy has not changed, and is unlike its mirror image.
    mean, _ = learner.algorithm.distribution(learner.batches.normalize(mixed).obs)
    assert (mean - mixed.mean)[1::2].abs().mean() > 0.02
    assert learner.loss()[1]["policy/kl"] < 1e-6


@pytest.mark.parametrize("algo", ENGINES)
def test_the_mirror_is_captured_with_the_update(algo, given_mirror, monkeypatch):
    """On the fake CUDA."""
    cuda = FakeCuda().stand_in(monkeypatch)
    trainer, plain = trainer_of(*ENGINES[algo]), trainer_of(*ENGINES[algo], "cuda_graphs=false")
    with cuda:
        expected, found = trained_weights(plain, 5), trained_weights(trainer, 5)
    assert len(cuda.graphs) == 3 and not cuda.races and not differing(found, expected)


def test_the_transform_is_one_graph_and_reads_no_value():
    batch = Batch(*(torch.rand(shape) for shape in [(4, 3), (4, 2), 4, 4, (4, 3)]))
    batch.obs[:, 2] = batch.next_obs[:, 2] = 7.0
    traced = torch.compile(MirrorHalf(TOY), backend="eager", fullgraph=True)
    torch.testing.assert_close(traced(batch), MirrorHalf(TOY)(batch))
    on_meta = MirrorHalf(TOY).to("meta")(Batch(*(x.to("meta") for x in batch)))
    assert on_meta.obs.shape == (4, 3)


def test_auto_gives_the_reason_and_true_refuses():
    off = trainer_of("algo.symmetry=auto")
    assert off.describe()["symmetry"].startswith("off, as only a task with a MuJoCo model")
    with pytest.raises(InputError, match=r"algo\.symmetry=true, but only a task with a MuJoCo"):
        trainer_of("algo.symmetry=true")


@needs("mujoco")
def test_the_check_draws_nothing_of_the_runs_and_a_resume_keeps_the_mirror(monkeypatch):
    keys = [*ENGINES["sac"], "task=Velocity", *robot(legs=2), "sim.threads=1", "eval.episodes=0"]
    monkeypatch.setattr("pql_hydra.symmetry.stepping.STEPS", 8)
    before = torch.get_rng_state(), random.getstate()
    trainer, plain = trainer_of(*keys, "algo.symmetry=true"), trainer_of(*keys)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()
    assert "mirrored" in trainer.describe()["symmetry"] and "symmetry" not in plain.describe()
    assert not differing(trained_weights(trainer, 1), trained_weights(plain, 1))  # no update yet
    assert differing(trained_weights(trainer, 2), trained_weights(plain, 2))
    with trainer.engine.paused():
        write_checkpoint("saved.pt", trainer.checkpoint(True))
    with plain.engine.paused():
        write_checkpoint("teacher.pt", plain.checkpoint(False))
    monkeypatch.delattr("pql_hydra.symmetry.search.find_mirror")
    resumed = Trainer(trainer.config, read_checkpoint("saved.pt"))
    assert not differing(trained_weights(trainer, 2), trained_weights(resumed, 2))
    with pytest.raises(InputError, match="the teacher was trained without a mirror"):
        trainer_of("algo=distill", *keys[4:], "algo.teacher=teacher.pt", "algo.symmetry=true")


@needs("mujoco")
def test_it_is_the_default_on_velocity_alone():
    assert config_of("task=Velocity", *HUMANOID).algo["symmetry"] == "auto"
    assert config_of("task=Pendulum").algo["symmetry"] is False
