"""What a file says about its robot's motion is kept, or the user is told."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support.robot_files import prepared, standing, told
from support.robots import POSITION, idle, robot, velocity
from support.runs import needs

from pql_hydra import InputError

pytestmark = needs("mujoco")
# The task's ground and options, and a floor at the feet of the keyframe's pose.
OPTIONS = '<option timestep="0.005" integrator="implicitfast" impratio="10" iterations="10"/>'
FLOOR = '<geom type="plane" size="0 0 1" priority="1"/>'
GEARED = '<position joint="{}" gear="2" kp="10" kv="0.25" forcerange="-10 10" '
WHEEL = (
    '<body pos="0 0 -0.15"><joint name="axle{0}"/>'
    '<geom name="foot{0}" type="cylinder" size="0.04 0.01" zaxis="0 1 0"/></body>'
)


def rewritten(keys, changes):
    file = Path("robot.xml")
    text = file.read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)
    return keys


@pytest.mark.parametrize(
    "more",
    [
        'armature="0.01" damping="0.2"',
        'damping="0.1 0.1 0.01"',
        'timeconst="0.1"',
        'delay="0.03" nsample="8"',
    ],
)
def test_an_actuators_dynamics_give_plain_mujocos_motion(more):
    import mujoco

    keys = robot(top=OPTIONS, scenery=FLOOR, actuator=f"{GEARED}{more}/>")
    env = velocity(*keys, "task.randomize=false", count=1)
    task, model = env.task, mujoco.MjModel.from_xml_path("robot.xml")
    data, rest = mujoco.MjData(model), task.default_pose.double().numpy()
    data.ctrl[:] = 2 * rest
    mujoco.mj_step(model, data, 400)  # until the filter and the buffer hold the default pose
    data.qpos[:], data.qvel[:] = env.physics.qpos[0], 0
    for action in 0.6 * (2 * torch.rand(25, 1, 8) - 1):
        env.step(action)
        data.ctrl[:] = 2 * (rest + (task.action_scale * action[0]).numpy())
        mujoco.mj_step(model, data, 4)
    np.testing.assert_allclose(env.physics.qpos[0], data.qpos, atol=1e-4)


def test_a_run_of_the_first_release_keeps_its_robot_without_them():
    keys = robot(
        actuator=GEARED + 'armature="0.01" timeconst="0.1"/>', top='<option gravity="0 0 0"/>'
    )
    old, new = prepared(keys, revision=1, feet="foot")[0], prepared(keys)[0]
    assert (old.na, old.dof_armature[6], old.opt.gravity[2]) == (0, 0.01, 0)
    assert (new.na, new.dof_armature[6], new.opt.gravity[2]) == (8, pytest.approx(0.05), -9.81)


def on_wheels(actuator='<motor joint="axle{}" ctrlrange="-5 5"/>'):
    foot = '<geom name="foot{}" type="sphere" size="0.02" pos="0 0 -0.15"/>'
    changes = {foot.format(i): WHEEL.format(i) for i in range(4)}
    changes["</actuator>"] = "".join(map(actuator.format, range(4))) + "</actuator>"
    return rewritten(robot(key="0.6 -1.2 0"), changes)


def test_a_wheel_gets_a_velocity_servo_and_keeps_rolling():
    import mujoco

    model, layout = prepared(on_wheels())
    assert layout.wheel_radii == pytest.approx([0] * 8 + [0.04] * 4)
    data = standing(model)
    data.ctrl[:] = layout.rest_ctrl + 5 * layout.wheels
    mujoco.mj_step(model, data, 400)
    assert data.qvel[0] == pytest.approx(5 * 0.04, rel=0.1)
    assert not prepared(on_wheels(), revision=1, feet="foot")[1].wheels.any()
    own = prepared(on_wheels('<velocity joint="axle{}" kv="0.7"/>'))[0]
    assert own.actuator_gainprm[8:, 0].tolist() == [0.7] * 4


def test_a_knee_with_no_limit_is_not_a_wheel():
    assert not prepared(rewritten(robot(), {' range="-2.5 2.5"': ""}))[1].wheels.any()


def with_linkage():
    """A crank at each hip moves the calf through a rod, as a parallelogram."""
    bar = '<geom size="0.004" fromto="0 0 0 {}" contype="0" conaffinity="0"/>'
    changes, loops = {}, ""
    for i in range(4):
        changes[f'<body name="calf{i}"'] = (
            f'<body><joint name="crank{i}"/>{bar.format("-0.04 0 0")}<body name="rod{i}" '
            f'pos="-0.04 0 0"><joint/>{bar.format("0 0 -0.15")}</body></body><body name="calf{i}"'
        )
        changes[f'joint="knee{i}"'] = f'joint="crank{i}"'
        loops += f'<connect body1="rod{i}" body2="calf{i}" anchor="0 0 -0.15" solref="0.01 1"/>'
    return rewritten(robot(key=None, top=f"<equality>{loops}</equality>"), changes)


@pytest.mark.parametrize("pose", [{"hip": 0.4, "crank": -0.8}, {"hip": 0.4, "knee": -0.8}])
def test_a_linkage_is_closed_around_the_angles_given(pose):
    model = prepared(with_linkage(), pose=pose)[0]
    assert model.key_qpos[0, 7:] == pytest.approx([0.4, -0.8, 0.8, -0.8] * 4, abs=1e-3)


def test_a_linkage_is_closed_at_each_reset_and_a_pose_that_opens_it_is_refused():
    import mujoco

    env = velocity(*with_linkage(), "task.kwargs.pose={hip:0.4,crank:-0.8}")
    model, rows = env.physics.model, env.physics.qpos.numpy()
    data = mujoco.MjData(model)
    for row in rows:
        data.qpos[:] = row
        mujoco.mj_forward(model, data)
        assert data.ne == 12 and abs(data.efc_pos[:12]).max() < 1e-4
    assert rows[:, 8].std() > 0.01
    with pytest.raises(InputError, match=r"cannot be closed.*crank0"):
        prepared("robot.xml", pose={"knee": -0.8, "crank": 0.3})


def test_a_massless_root_on_the_floor_gives_way_to_the_trunk():
    plain = prepared(robot(key=None))[0]
    start = '<body name="trunk" pos="0 0 0.5" >'
    framed = f'<body name="footprint" pos="0.1 0 0"><freejoint/><frame pos="0 0 0.1">{start}'
    changes = {start: framed, "</worldbody>": "</frame></body></worldbody>"}
    model, layout = prepared(rewritten(robot(key=None, root=""), changes))
    assert model.body(layout.trunk).name == "trunk" and layout.root_offset == pytest.approx(
        [0, 0, 0.6]
    )
    np.testing.assert_allclose(model.key_qpos, plain.key_qpos, atol=1e-9)
    np.testing.assert_allclose(standing(model).geom_xpos, standing(plain).geom_xpos, atol=1e-9)


def test_shapes_that_overlap_in_the_default_pose_do_not_jam_the_legs():
    battery = '<geom name="battery" type="box" size="0.3 0.15 0.07" pos="0 0 -0.07" mass="1e-9"/>'
    plain, crowded = (velocity(*robot(trunk=x), "task.randomize=false") for x in ("", battery))
    torch.testing.assert_close(idle(crowded, 10).obs, idle(plain, 10).obs, atol=1e-3, rtol=0)
    assert "excluded: These overlap" in (text := told(prepared("robot.xml")[1]))
    assert "battery with calf0" in text


@pytest.mark.parametrize(
    ("parts", "notice"),
    [
        ({"top": '<option gravity="0 0 0"/>'}, 'gravity="0 0 0"'),
        ({"top": '<option><flag contact="disable"/></option>'}, 'contact="disable"'),
        ({"top": '<option><flag actuation="disable"/></option>'}, 'actuation="disable"'),
        ({"top": '<option actuatorgroupdisable="0"/>'}, "actuatorgroupdisable"),
        ({"top": '<equality><weld body1="trunk"/></equality>'}, "fix trunk to the world"),
        ({"actuator": POSITION.replace("/>", ' inheritrange="1"/>')}, "The control range"),
    ],
)
def test_what_would_make_training_nonsense_is_replaced_and_told(parts, notice):
    import mujoco

    ends = []
    for model, layout in (prepared(robot()), prepared(robot(**parts))):
        data = standing(model)
        data.ctrl[:] = layout.rest_ctrl + 0.2
        mujoco.mj_step(model, data, 40)
        ends.append(data.qpos)
    np.testing.assert_allclose(*ends)
    assert notice in told(layout)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": '<option gravity="0 -9.81 0"/>'}, 'gravity="0 -9.81 0"'),
        ({"key": "35 -70"}, "keyframe gives hip0 35, but its range is -1.5 to 1.5"),
        ({"actuator": '<intvelocity name="a{0}" joint="{0}" actrange="-1 1"/>'}, "actuator ahip0"),
    ],
)
def test_what_cannot_be_replaced_is_refused_by_name(parts, message):
    with pytest.raises(InputError, match=message):
        prepared(robot(**parts))
