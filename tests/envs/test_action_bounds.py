"""A new run's action bounds lie within what its task applies."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support.robots import HEXAPOD
from support.runs import config_of, needs, small
from support.toys import toy

from pql_hydra import EnvSpec, InputError, MujocoTask, Velocity
from pql_hydra.envs.action_bounds import class_limit, limits_of
from pql_hydra.envs.factory import build_env, drawn_env
from pql_hydra.envs.registry import backend_of

WIDE = ["task.action_low=-3", "task.action_high=3"]
SLIDER = """<mujoco><worldbody><body><joint name="x" type="slide"/><joint name="y"/>
<geom size="0.1"/></body></worldbody>
<actuator><motor joint="x"/><motor joint="y" ctrlrange="-1 2"/></actuator></mujoco>"""


def backend(*keys):
    config = config_of(*small(*keys))
    return backend_of(config.task, config.sim)


def physical(*keys):
    return pytest.param(keys, marks=needs("mujoco"), id=keys[0])


@pytest.mark.parametrize(
    "keys",
    [
        ["task=Pendulum"],
        ["task=Cartpole"],
        physical("task=Velocity", *HEXAPOD),
        physical("task=Anymal"),
        physical("task=Ant"),
        physical("task=AllegroHand"),
        physical("task=FrankaCubeStack"),
        pytest.param(["task=gym", "task.id=Pendulum-v1"], marks=needs("gymnasium")),
    ],
)
def test_bounds_that_the_task_would_clip_are_refused_but_a_stored_run_keeps_them(keys):
    wide = backend(*keys, *WIDE)
    with pytest.raises(InputError, match=r"task\.action_low.*\[-3, 3\].*takes only"):
        build_env(wide, 1, "cpu", new=True)
    assert set(build_env(wide, 1, "cpu").spec.action_high) == {3}


def test_narrower_bounds_and_those_of_an_unbounded_task_apply_in_drawn_environments_too():
    for keys, high in ((["task.action_high=0.5"], 0.5), ([*toy("Unbounded"), *WIDE], 3)):
        assert build_env(backend(*keys), 1, "cpu", new=True).spec.action_high == (high,)
        assert drawn_env(backend(*keys), 0, new=True).spec.action_high == (high,)
    with pytest.raises(InputError, match="takes only"):
        drawn_env(backend(*WIDE), 0, new=True)


class Slider(MujocoTask):
    mjcf, max_episode_steps = "slider.xml", 5

    def reset(self, mask):
        pass

    def observe(self):
        return self.physics.qpos


@needs("mujoco")
def test_each_actuator_is_judged_by_its_own_ctrlrange(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    Path("slider.xml").write_text(SLIDER)
    keys = ["task.target=test_action_bounds:Slider", "task.action_low=[-9,-1]"]
    env = build_env(backend(*keys, "task.action_high=[9,2]"), 1, "cpu", new=True)
    assert env.spec.action_high == (9, 2)
    with pytest.raises(InputError, match=r"action 1 .*takes only \[-1, 2\]"):
        build_env(backend(*keys, "task.action_high=9"), 1, "cpu", new=True)


def test_a_subclass_inherits_the_limit_until_it_acts_in_its_own_way():
    assert class_limit(type("Same", (Velocity,), {"__module__": "theirs"})) == 1
    assert class_limit(type("Own", (Velocity,), {"__module__": "theirs", "targets": id})) is None


@pytest.mark.parametrize(
    ("name", "clip", "wider"),
    [("isaacgym", 1.0, [0]), ("isaacgym", float("inf"), []), ("mjlab", 1.0, [])],
)
def test_bounds_that_an_adapter_made_up_are_no_limit(name, clip, wider):
    """A stand-in that models only `VecTask.clip_actions`."""
    env = SimpleNamespace(spec=EnvSpec(1, (-1,), (1,)), task=SimpleNamespace(clip_actions=clip))
    limits = limits_of(env, SimpleNamespace(name=name))
    assert limits.exceeded_by(EnvSpec(1, (-3,), (3,))) == wider
