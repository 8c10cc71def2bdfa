"""The default pose: given, or derived for a robot that has none."""

import numpy as np
import pytest
from support.robot_files import BIPED, prepared, standing, told, urdf
from support.robots import HEXAPOD_FILE, robot
from support.runs import needs

pytestmark = needs("mujoco")


def test_a_biped_gets_bent_knees_and_flat_feet_under_its_centre_of_mass():
    model, layout = prepared(urdf(legs=BIPED))
    data = standing(model)
    for side in BIPED:
        foot = data.geom(f"{side}_foot")
        assert data.joint(f"{side}_knee").qpos == pytest.approx(0.6, abs=0.02)
        assert foot.xmat == pytest.approx(np.eye(3).ravel(), abs=0.003)
        assert foot.xpos[[0, 2]] == pytest.approx([data.subtree_com[1, 0], 0.01], abs=0.002)
    printed = told(layout).partition("pose={")[2].partition("}")[0]
    pose = {name: float(x) for name, x in (item.split(":") for item in printed.split(","))}
    assert prepared("dog.urdf", pose=pose)[0].key_qpos.tolist() == model.key_qpos.tolist()


@pytest.mark.parametrize(("limits", "knee"), [((-2.6, 2.6), -1.5), ((-0.1, 2.6), 1.5)])
def test_a_quadrupeds_knees_bend_the_way_that_they_can(limits, knee):
    file = urdf()
    parts = file.read_text().split('<limit lower="-2.6" upper="2.6"')  # hips and knees in turn
    ranges = [f'<limit lower="{a}" upper="{b}"' for a, b in [(-2.6, 2.6), limits] * 4]
    file.write_text("".join(a + b for a, b in zip(parts, [*ranges, ""])))
    angles = prepared(file)[0].key_qpos[0, 7:]
    assert angles == pytest.approx([-knee / 2, knee] * 4, abs=0.15)  # the hips shift for balance


def test_the_first_release_took_straight_legs_as_they_were():
    assert not prepared(robot(key=None), revision=1, feet="foot")[0].key_qpos[0, 7:].any()


def test_a_named_keyframe_is_taken_and_pose_changes_it():
    low = (
        f'<keyframe><key name="up"/><key name="low" qpos="0 0 1 1 0 0 0 {"1 -2 " * 4}"/></keyframe>'
    )
    model = prepared(robot(key=None, top=low), keyframe="low", pose={"hip0": 0.99})[0]
    assert model.key_qpos[0, 7:].tolist() == [0.99, -2, *[1, -2] * 3]


def test_a_keyframe_just_past_a_limit_takes_the_limit_and_says_so():
    model, layout = prepared(robot(key="1.26 -2.52"))
    assert model.key_qpos[0, 8] == -2.5 and "outside the range of knee0" in told(layout)


@pytest.mark.parametrize(("yaw", "forward"), [(1.5708, "y"), (3.1416, "-x"), (-1.5708, "-y")])
def test_forward_turns_the_robot_to_face_x(yaw, forward):
    plain = prepared(robot(key=None))[0]
    turned = prepared(robot(key=None, placing=f'euler="0 0 {yaw}"'), forward=forward)[0]
    np.testing.assert_allclose(standing(turned).geom_xpos, standing(plain).geom_xpos, atol=1e-3)


def test_a_robot_that_seems_to_face_another_way_gets_a_hint():
    assert "legs swing along y" in told(prepared(robot(key=None, placing='euler="0 0 1.57"'))[1])
    assert "give task.kwargs.forward=-x" in told(
        prepared(urdf(legs={"left": (0, -0.1), "right": (0, 0.1)}))[1]
    )
    for file in (robot(), urdf(), HEXAPOD_FILE):
        assert "check:" not in told(prepared(file)[1])
