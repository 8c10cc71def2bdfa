"""Finding a task's mirror, and refusing a task that has none."""

import functools
from pathlib import Path

import pytest
import torch
from support.robots import robot
from support.runs import config_of, needs, small

from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.observations.layout import ObservationLayout
from pql_hydra.symmetry.mirror import NoMirror
from pql_hydra.tasks.legged.velocity import Velocity
from pql_hydra.tasks.state import TermState
from pql_hydra.tasks.terms import Event, Observation, Reward, Termination

pytestmark = needs("mujoco")


class Own(Velocity):
    """Each test gives it more terms."""


class Filtered(TermState):
    state_names = ("value",)

    def __init__(self, task, settings):
        self.value = torch.zeros(task.num_envs, 3)

    def update(self, task):
        self.value = 0.8 * self.value + task.spin

    def __call__(self, task):
        return self.value


@functools.lru_cache
def configured(*keys):
    return config_of(*small(*keys, "sim.threads=1"))


def searched(*keys):
    from pql_hydra.symmetry.search import find_mirror

    config = configured(*keys)
    backend = backend_of(config.task, config.sim)
    if backend.model_key():  # each test has its own folder
        config.task.kwargs["model"] = "robot.xml"
    spec = build_env(backend, 1, "cpu").spec
    return find_mirror(backend, spec), spec


@pytest.fixture
def biped(monkeypatch):
    """The keys for a biped with more terms. Its joints are hip, knee, hip and knee. Its check is
    cut short, to save time."""
    monkeypatch.setattr("pql_hydra.symmetry.stepping.STEPS", 8)

    def keys(**terms):
        monkeypatch.setattr(Own, "terms", {**Velocity.terms, **terms})
        return ["task=Velocity", f"task.target={__name__}:Own", *robot(legs=2)]

    return keys


def test_velocity_mirrors_with_a_history_privileged_columns_and_own_terms(biped):
    keys = biped(
        filtered=Observation(Filtered),
        left=Observation(lambda task: task.air_time[:, 0]),
        right=Observation(lambda task: task.air_time[:, 1]),
        level=Observation(lambda task: torch.full((task.num_envs,), 3.0), privileged=True),
        left_knee=Reward(lambda task: task.joint_angles[:, 1], 0.1),
        right_knee=Reward(lambda task: task.joint_angles[:, 3], 0.1),
    )
    mirror, spec = searched(*keys, "task.history=2")
    row = torch.arange(1.0, spec.critic_dim + 1)
    image, policy, privileged = mirror.obs(row), *spec.groups.values()
    signs = {"velocity": [1, -1, 1], "spin": [-1, 1, -1], "filtered": [-1, 1, -1]}
    signs.update(command=[1, -1, -1], clock=[-1, -1])
    for age in ("", "[t-1]"):
        for name, sign in signs.items():
            at = policy[name + age]
            assert torch.equal(image[at], row[at] * torch.tensor(sign))
        at = policy["joint_angles" + age]
        assert torch.equal(image[at], row[at][[2, 3, 0, 1]])
        assert image[policy["left" + age]] == row[policy["right" + age]]
    at = privileged["true_parameters"]  # of which the fourth is the centre of mass along y
    assert torch.equal(image[at], row[at] * torch.tensor([1, 1, 1, -1, 1, 1, 1, 1]))
    assert torch.equal(image[privileged["feet_state"]], row[privileged["feet_state"]][[1, 0, 3, 2]])
    assert mirror.action(torch.arange(4.0)).tolist() == [2, 3, 0, 1]
    assert mirror.constants == {privileged["level"].start: 3.0}


def test_humanoid_mirrors_and_ants_reward_does_not(monkeypatch):
    monkeypatch.setattr("pql_hydra.symmetry.stepping.STEPS", 12)
    mirror, _ = searched("task=Humanoid")
    # The abdomen turns about z, y and x. Then come the legs, of six joints each.
    assert mirror.action.partners[:4] == [0, 1, 2, 9] and mirror.action.signs[:3] == [-1, 1, -1]
    assert mirror.tolerance == 0.01 and not mirror.constants
    with pytest.raises(NoMirror, match="the reward differs"):
        searched("task=Ant")


def shove_left(task, mask):
    task.physics.qvel[:, 1] += 0.5 * mask


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (Observation(lambda task: task.air_time[:, 0]), r"own\[0\] has no mirror image"),
        (Observation(lambda task: torch.zeros(task.num_envs), noise=0.1), "only by noise"),
        (Reward(lambda task: task.velocity[:, 1], 1e-4), "the reward own differs"),
        (Reward(lambda task: task.command[:, 2] > 0.6, 0.1), "the reward own differs"),
        (Termination(lambda task: task.gravity[:, 1] > 0.3), "episodes end differently"),
        (Event(shove_left, every=100.0), "starts or events favour one side"),
    ],
)
def test_a_lopsided_term_is_refused(term, reason, biped):
    with pytest.raises(NoMirror, match=reason):
        searched(*biped(own=term))


def test_a_lopsided_command_range_is_refused(biped):
    with pytest.raises(NoMirror, match=r"sideways command's range, \[-0.4, 0.5\]"):
        searched(*biped(), "task.kwargs.max_command=[[0,1],[-0.4,0.5],1]")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('name="calf0" pos="0 0 -0.15"', 'name="calf0" pos="0.03 0 -0.15"', "knee0 has no mirror"),
        ('name="hip0" range="-1.5', 'name="hip0" range="-1.0', "hip0 differs from hip1 in range"),
        ('name="foot0"', 'name="foot0" mass="0.3"', "the mass that it carries"),
        ('joint="knee0" kp="40"', 'joint="knee0" kp="20"', "moves unlike its mirror image"),
        ('name="foot0"', 'name="foot0" density="1100"', None),
    ],
)
def test_a_robots_sides_may_differ_only_a_little(old, new, reason, biped):
    keys, file = biped(), Path("robot.xml")
    file.write_text(file.read_text().replace(old, new))
    if reason is None:
        assert 0.01 < searched(*keys)[0].tolerance < 0.2
        return
    with pytest.raises(NoMirror, match=reason):
        searched(*keys)


def test_a_column_that_could_have_two_images_is_refused():
    from pql_hydra.symmetry.columns import match_columns
    from pql_hydra.symmetry.stepping import Pair

    rows = torch.randn(50, 1).repeat(1, 2)
    with pytest.raises(NoMirror, match=r"could be obs\[.\] or obs\[.\]"):
        match_columns(Pair(rows, -rows), ObservationLayout.unnamed(2), 0.01)
