"""Terms that own their state, and the bodies' poses. Warp runs here on a CPU."""

import copy

import numpy as np
import pytest
import torch
from support.robots import idle, robot, velocity
from support.runs import ROOT, needs

from pql_hydra import Event, InputError, Metric, TermState, Velocity
from pql_hydra.storage.migration import upgraded_checkpoint

pytestmark = needs("mujoco")


class Odometer(TermState):
    state_names = ("metres",)

    def __init__(self, task, settings):
        self.metres = torch.zeros(task.num_envs)
        self.bodies = task.robot.watch_bodies()

    def __call__(self, task, unit=1.0):
        return self.metres / unit

    def update(self, task):
        self.metres = self.metres + task.dt * self.bodies.velocity[:, 2].norm(dim=1)

    def clear(self, task, mask):
        self.metres = self.metres * ~mask


class Forgetful(Odometer):
    state_names = ()


class Sliding(TermState):
    def __init__(self, task, settings):
        self.metres = torch.zeros(task.num_envs, 3)

    def __call__(self, task):
        return self.metres.mean(1)

    def update(self, task):
        self.metres = torch.cat([self.metres, task.clearance[:, None]], 1)[:, 1:]  # a view


def forwards(task, mask):
    task.command = torch.where(mask[:, None], task.uniform(0, 1, 3), task.command)
    task.level = task.level + mask


class Measured(Velocity):
    max_episode_steps = 7
    state_names = ("x", "y")  # which means nothing on a task
    terms = {
        **Velocity.terms,
        "odometer": Metric(Odometer),
        "commands": Event(forwards, at="reset"),
    }


class Undeclared(Velocity):
    terms = {**Velocity.terms, "odometer": Metric(Forgetful)}


class UndeclaredView(Velocity):
    terms = {**Velocity.terms, "odometer": Metric(Sliding)}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/tasks")


def test_a_terms_state_is_updated_cleared_and_restored():
    keys = [*robot(), "task.target=test_state:Measured", "task.kwargs.terms.odometer.unit=0.01"]
    env, other = velocity(*keys), velocity(*keys)
    readings = [float(idle(env, 1).info["odometer"][0]) for _ in range(9)]
    assert 0 < readings[7] < readings[5] < readings[6]
    other.load_state_dict(copy.deepcopy(env.state_dict()))
    assert other.task.command.equal(env.task.command) and env.task.command.min() > 0
    for _ in range(8):
        action = torch.rand(4, 8)
        torch.testing.assert_close(other.step(action), env.step(action), atol=0, rtol=0)
    assert env.lasting_state()["terms.terrain_level.level"].equal(env.task.level)


@pytest.mark.parametrize(
    ("task", "term"), [("Undeclared", "Forgetful"), ("UndeclaredView", "Sliding")]
)
def test_a_tensor_that_changes_must_be_declared(task, term):
    with pytest.raises(InputError, match=rf"{term} changes its tensor metres.*state_names"):
        idle(velocity(*robot(), f"task.target=test_state:{task}"), 2)


def test_the_shipped_task_declares_all_that_changes():
    keys = [f"task.kwargs.terms.{name}.weight=-1e-9" for name in ("dof_acc", "feet_air_time")]
    env = velocity(*robot(), *keys, "task.kwargs.terrain=all")
    task = env.task

    def tensors():
        owners = {"": task, **{f"{k}.": x for k, x in task.state_owners().items()}}
        found = {k + name: x for k, owner in owners.items() for name, x in vars(owner).items()}
        return {name: x.clone() for name, x in found.items() if isinstance(x, torch.Tensor)}

    before = tensors()
    env.step(torch.rand(4, 8))
    changed = {
        name for name, x in tensors().items() if name in before and not x.equal(before[name])
    }
    assert len(changed) > 5 and changed <= set(env.state_dict()["task"])


def test_a_stored_runs_state_goes_to_its_owners():
    file = ROOT / "tests/fixtures/format2_velocity/checkpoints/latest.pt"
    old = torch.load(file, weights_only=True)["engine"]["worlds"]["env"]["env"]["task"]
    engine = upgraded_checkpoint(torch.load(file, weights_only=True))["engine"]
    state = engine["worlds"]["env"]["env"]
    env = velocity(
        f"task.kwargs.model={ROOT / 'tests/fixtures/format2_robot.xml'}",
        "task.kwargs.feet=foot",
        "task.revision=1",
        count=len(old["command"]),
    )
    idle(env, 1)
    assert {*state["task"], *engine["lasting"]} <= set(env.state_dict()["task"])
    env.load_state_dict(state)
    for name in ("command", "phase", "air_time", "contact_time", "level"):
        assert getattr(env.task, name).equal(old[name])
    assert env.task.robot.servos.past.equal(old["_past"]) and old["_past"].any()


@pytest.mark.parametrize("sim", ["mujoco", pytest.param("warp", marks=needs("mujoco_warp"))])
def test_bodies_are_where_mujoco_puts_them_and_speeds_are_held(sim):
    import mujoco

    from pql_hydra.physics.mujoco_threads import MujocoPhysics

    file = ROOT / "examples/own_robot/my_robot/arm.xml"
    if sim == "mujoco":
        physics = MujocoPhysics(file, 2, 2, 1)
    else:
        from pql_hydra.physics.warp import WarpPhysics

        physics = WarpPhysics(file, 2, 2, torch.device("cpu"), 8, 16)
    assert "bodies" not in physics.state_dict()
    bodies, model = physics.watch_bodies(), physics.model
    data = mujoco.MjData(model)

    def assert_same(row):
        motion = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 2, motion, 0)
        expected = [*data.xpos[2], *data.xquat[2], *motion[3:], *motion[:3]]
        np.testing.assert_allclose(bodies.state[row, 2], expected, atol=1e-4)

    start, everyone = torch.ones(2, 4), torch.ones(2, dtype=torch.bool)
    data.qpos[:], data.qvel[:] = 1, 1
    physics.reset(everyone, start, start)
    physics.step(torch.zeros(2, 2))
    mujoco.mj_step(model, data, 2)
    physics.reset(torch.tensor([False, True]), start / 2, start)
    assert_same(0)
    data.qpos[:], data.qvel[:] = 0.5, 1
    mujoco.mj_forward(model, data)
    assert_same(1)

    physics.hold_speeds(np.array([0]), np.array([0.1]))
    physics.reset(everyone, start, 0 * start)
    for _ in range(5):
        physics.step(torch.tensor([[2.0, 0], [-2.0, 0]]))
    assert physics.qvel[:, 0].tolist() == pytest.approx([0.1, -0.1])
    assert physics.qpos[:, 0].tolist() == pytest.approx([1.01, 0.99], abs=1e-5)
