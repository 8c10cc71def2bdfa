"""Commands and pushes that grow as a biped learns to stay up."""

import pytest
import torch
from support.robots import HEXAPOD, HUMANOID, idle, velocity
from support.runs import needs

from pql_hydra import Curriculum, InputError, Velocity
from pql_hydra.tasks.state import TermState

pytestmark = needs("mujoco")
KEY = "task.kwargs.terms.difficulty"


def share_after(task, falls, steps):
    task.terminated = torch.arange(task.num_envs) < falls
    for _ in range(steps):
        task.update_states()
    return float(task.states["difficulty"].share)


def pushes(task):
    task.physics.qvel.zero_()
    task.timed_events()["push"](task, torch.ones(task.num_envs, dtype=torch.bool))
    return task.physics.qvel[:, :2]


def test_it_rises_while_falls_are_rare_and_sinks_while_they_are_not():
    keys = f"{KEY}.start=0.4", f"{KEY}.span=1000", f"{KEY}.upright=0.1"  # which is five steps
    task = velocity(*HUMANOID, *keys, count=10).task
    assert share_after(task, falls=0, steps=30) == pytest.approx(0.7)
    assert share_after(task, falls=2, steps=30) == pytest.approx(0.7)
    assert share_after(task, falls=4, steps=10) == pytest.approx(0.6)
    assert share_after(task, falls=10, steps=30) == pytest.approx(0.4)
    assert share_after(task, falls=0, steps=100) == 1


@pytest.mark.parametrize("heading", [False, True])
def test_training_starts_with_a_share_of_the_ranges_and_evaluation_has_them_whole(heading):
    keys = f"{KEY}.start=0.4", f"task.kwargs.terms.commands.heading={heading}"
    env = velocity(*HUMANOID, *keys, count=128)
    for evaluating, share in ((False, 0.4), (True, 1.0)):
        env.run_info.evaluating = evaluating
        env.reset(0)
        largest = [*env.task.command.abs().amax(0).tolist(), float(pushes(env.task).abs().max())]
        assert largest == pytest.approx([share * x for x in (1, 0.5, 1, 0.6)], rel=0.05)
        assert idle(env, 1).info["difficulty"] == pytest.approx(share)


def test_a_command_never_leaves_a_range_that_has_no_zero():
    keys = (
        "task.kwargs.max_command=[[1,2],0,[-3,-1]]",
        "task.kwargs.terms.commands.standing_share=0",
    )
    command = velocity(*HUMANOID, *keys, f"{KEY}.start=0.5", count=128).task.command
    assert command.amin(0).tolist() == pytest.approx([1, 0, -2], abs=0.05)
    assert command.amax(0).tolist() == pytest.approx([1.5, 0, -1], abs=0.05)


def test_it_outlasts_a_resume_that_starts_new_episodes():
    first, second = (velocity(*HUMANOID, f"{KEY}.span=100", count=1) for _ in range(2))
    reached = share_after(first.task, falls=0, steps=20)
    assert reached > share_after(second.task, falls=0, steps=0)
    second.load_lasting_state(first.lasting_state(), 20)
    second.reset(1)
    assert share_after(second.task, falls=0, steps=0) == reached


class Mine(TermState):
    def __call__(self, task, mask):
        return 1.0


class Own(Velocity):
    terms = {**Velocity.terms, "difficulty": Curriculum(Mine)}


@pytest.mark.parametrize(
    "keys", [HEXAPOD, [*HUMANOID, f"{KEY}=null"], [*HUMANOID, f"task.target={__name__}:Own"]]
)
def test_without_it_the_ranges_are_whole_from_the_start(keys):
    assert velocity(*keys, count=64).task.command[:, 0].abs().max() > 0.9


@pytest.mark.parametrize("setting", ["start=40", "span=0", "upright=-1"])
def test_a_bad_setting_is_refused_by_its_key(setting):
    with pytest.raises(InputError, match=f"difficulty.{setting.partition('=')[0]}"):
        velocity(*HUMANOID, f"{KEY}.{setting}", count=1)
