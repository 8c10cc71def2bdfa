"""A new run's term settings do what they say. A stored run keeps those that it has."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import pytest
from pydantic import Field
from support.robots import HEXAPOD
from support.runs import config_of, needs, small
from typing_extensions import Annotated

from pql_hydra import InputError, Reward, Velocity
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.tasks.legged.anymal import Anymal
from pql_hydra.tasks.manipulation.franka import FrankaCubeStack
from pql_hydra.tasks.manipulation.hands import ShadowHand
from pql_hydra.tasks.term_ranges import declared_ranges

if TYPE_CHECKING:
    from pql_hydra import TermTask

REWARDS = {name: x.weight for name, x in Velocity.terms.items() if isinstance(x, Reward)}


@pytest.mark.parametrize("task", [Velocity, Anymal, FrankaCubeStack, ShadowHand])
def test_every_setting_of_a_shipped_term_has_a_range_that_holds_its_default(task):
    for name, term in {**task.terms, **task.optional_terms}.items():
        assert set(term.arguments) <= set(declared_ranges(term.plain_function)), name
        term.check_ranges(name)


@pytest.mark.parametrize(
    ("term", "setting", "value", "message"),
    [
        ("spin", "noise", -0.1, "greater than or equal to 0"),
        ("track_velocity", "width", 0, "greater than 0"),
        ("commands", "standing_share", 10, "not a percentage"),
        ("fell", "angle", 60, "radians"),
        ("foot_lift", "clearance", 0, "greater than 0"),
        ("gains", "range", [85, 115], "times the model's"),
        ("friction", "range", -1, "0.01"),
        ("terrain_level", "evaluated", 1.5, "integer"),
    ],
)
def test_a_setting_out_of_its_range_is_named(term, setting, value, message):
    with pytest.raises(InputError, match=rf"task\.kwargs\.terms\.{term}\.{setting}=.*{message}"):
        Velocity.check_changes({term: {setting: value}}, randomize=True)


def near(task: TermTask, reach: Annotated[float, Field(gt=0)] = 1.0, hint: int = 1):
    raise NotImplementedError


@pytest.mark.parametrize("function", [near, functools.partial(near, hint=2)])
def test_a_users_term_declares_a_range_in_the_same_way(function):
    Reward(function, 1.0, reach=2, hint=0.5).check_ranges("near")
    with pytest.raises(InputError, match=r"near\.reach=0: must be greater than 0"):
        Reward(function, 1.0, reach=0).check_ranges("near")


@needs("mujoco")
@pytest.mark.parametrize(
    ("changes", "randomize", "message"),
    [
        (["fell.angle=60"], True, r"fell\.angle=60"),
        ([f"{name}=null" for name in REWARDS], True, "no reward"),
        ([f"{name}.weight=0" for name in REWARDS], True, "no reward"),
        ([f"{name}=null" for name, weight in REWARDS.items() if weight > 0], True, "penalties"),
        (["base_state.noise=0.1"], True, "privileged"),
        (["push.range=1", "spin.noise=1"], False, r"randomize=false.*terms\.push.*terms\.spin"),
    ],
)
def test_a_new_run_refuses_what_a_stored_one_quietly_keeps(changes, randomize, message, caplog):
    keys = [f"task.kwargs.terms.{change}" for change in changes]
    config = config_of(*small("task=Velocity", *HEXAPOD, f"task.randomize={randomize}", *keys))
    backend = backend_of(config.task, config.sim)
    with pytest.raises(InputError, match=message):
        build_env(backend, 1, "cpu", new=True)
    build_env(backend, 1, "cpu")
    assert not caplog.text
