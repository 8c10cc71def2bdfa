"""A Robot with a fixed base, on the example's arm."""

from pathlib import Path

import pytest
import torch
from support.runs import ROOT, needs

from pql_hydra import InputError, make_env

pytestmark = needs("mujoco")
EXAMPLE = ROOT / "examples/own_robot"
EVENTS = ("start_pose", "friction", "masses", "gains", "delay")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


def arm(*kept, keys=()):
    dropped = [f"task.kwargs.terms.{name}=null" for name in EVENTS if name not in kept]
    overrides = ["device=cpu", *dropped, *keys]
    return make_env("ServoReach", 4, overrides=overrides, config_dir=EXAMPLE / "cfg")


@pytest.fixture
def rewritten(monkeypatch):
    def rewrite(old, new):
        text = (EXAMPLE / "my_robot/servo_arm.xml").read_text()
        assert old in text
        Path("arm.xml").write_text(text.replace(old, new))
        monkeypatch.setattr("my_robot.servo_reach.ServoReach.mjcf", Path("arm.xml"))

    return rewrite


@pytest.mark.parametrize("event", [*EVENTS, None])
def test_each_event_alone_makes_the_arms_differ(event):
    env = arm(event)
    for _ in range(10):
        env.step(torch.full((4, 2), 0.3))
    assert (env.task.joint_angles.std(0).max() > 1e-4) == (event is not None)


def test_the_payload_is_at_the_end_of_the_arm_and_scenery_keeps_its_mass():
    keys = ["task.kwargs.terms.masses={range:2,payload_range:0.5,payload_body:''}"]
    task = arm("masses", keys=keys).task
    expected = task.tensor(task.physics.model.body_mass) * torch.tensor([1, 2, 2, 2, 1])
    expected[task.physics.model.body("forearm").id] += 0.5 * task.mass
    torch.testing.assert_close(task.physics.varied("body_mass")[0], expected)
    with pytest.raises(InputError, match="Did you mean forearm"):
        arm("masses", keys=["task.kwargs.terms.masses.payload_body=fore_arm"])


@pytest.mark.parametrize(
    ("actuator", "mode", "reading", "expected"),
    [
        ('<position joint="elbow" gear="-2" kp="30"/>', "position", "qpos", 1.5 + 0.2),
        (
            '<velocity joint="elbow" gear="2" kv="30" forcelimited="false"/>',
            "velocity",
            "qvel",
            0.2,
        ),
        ('<motor joint="elbow" gear="4"/>', "torque", "sensordata", 0.2),
    ],
)
def test_an_action_is_in_the_joints_own_units(rewritten, actuator, mode, reading, expected):
    sensors = '<sensor><clock/><jointactuatorfrc joint="elbow"/></sensor>'
    rewritten('<position joint="elbow"/>\n  </actuator>', f"{actuator}</actuator>{sensors}")
    env = arm(keys=["task.kwargs.action_scale={elbow:0.4}"])
    for _ in range(40):
        env.step(torch.tensor([[0, 0.5]] * 4))
    assert float(getattr(env.physics, reading)[0, 1]) == pytest.approx(expected, abs=0.01)
    assert env.spec.facts["control_mode"] == ["position", mode]


def test_coupled_joints_start_where_their_equality_puts_them(rewritten):
    coupled = '<equality><joint joint1="elbow" joint2="shoulder" polycoef="0.8 -1"/></equality>'
    rewritten('<position joint="elbow"/>\n  </actuator>', f"</actuator>{coupled}")
    env = arm("start_pose")
    shoulder, elbow = env.physics.qpos[:, :2].T
    assert shoulder.std() > 0.01
    torch.testing.assert_close(elbow, 0.8 - shoulder)
    assert env.spec.facts["passive_joints"] == {"elbow": [1.5], "pen": [0]}
    coupling = {"joint": "elbow", "follows": "shoulder", "polycoef": [0.8, -1, 0, 0, 0]}
    assert env.spec.facts["coupled_joints"] == [coupling]


def test_an_actuator_that_is_not_on_a_joint_is_named(rewritten):
    tendon = '<tendon><fixed name="belt"><joint joint="elbow" coef="1"/></fixed></tendon>'
    rewritten("</actuator>", f'<motor name="pull" tendon="belt"/></actuator>{tendon}')
    with pytest.raises(InputError, match="pull is not on a hinge"):
        arm()
