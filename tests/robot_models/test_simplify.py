"""A robot with collision meshes is made cheaper, and still walks on the same feet."""

import numpy as np
import pytest
from support.robot_files import BIPED, mesh, prepared, standing, told, urdf, write
from support.robots import HEXAPOD_FILE, robot
from support.runs import needs

pytestmark = needs("mujoco")


@pytest.fixture
def meshed():
    """A biped whose shins and feet are egg-shaped meshes, with another on its trunk."""
    points = np.random.default_rng(0).normal(size=(300, 3))
    points *= [0.04, 0.03, 0.02] / np.linalg.norm(points, axis=1, keepdims=True)
    from mujoco import MjSpec

    spec = MjSpec()
    spec.add_mesh(name="egg", uservert=points.ravel())
    faces = spec.compile().mesh_face + 1
    lines = [f"v {x} {y} {z}" for x, y, z in points] + [f"f {a} {b} {c}" for a, b, c in faces]
    for name in ("egg", "sole"):
        write(f"{name}.obj", "\n".join(lines))
    text = urdf(legs=BIPED, trunk=mesh("collision", "egg.obj")).read_text()
    text = text.replace('<cylinder radius="0.015" length="0.12"/>', '<mesh filename="egg.obj"/>')
    return write(
        "dog.urdf", text.replace('<box size="0.16 0.06 0.02"/>', '<mesh filename="sole.obj"/>')
    )


def hull_vertices(model, name):
    return model.mesh_graph[model.mesh_graphadr[model.mesh(name).id]]


def test_the_feet_and_the_motion_on_them_stay(meshed):
    import mujoco

    (fast, layout), (full, original) = (prepared(meshed, simplify=x) for x in (True, False))
    assert [hull_vertices(x, "egg") for x in (fast, full)] == [64, 300]
    assert [hull_vertices(x, "sole") for x in (fast, full)] == [300, 300]
    assert fast.nexclude > 0 == full.nexclude
    assert "simplified:" in told(layout) and "simplified:" not in told(original)
    ends = []
    for model in (fast, full):
        data = standing(model)
        data.ctrl[:] = layout.rest_ctrl + 0.05
        mujoco.mj_step(model, data, 50)
        ends.append(data.qpos)
    assert data.ncon
    np.testing.assert_allclose(*ends, atol=1e-4)


def test_one_leg_still_meets_the_other(meshed):
    import mujoco

    model = prepared(meshed)[0]
    model.body("left_thigh").pos[1] = model.body("right_thigh").pos[1] + 0.02
    data = standing(model)
    mujoco.mj_collision(model, data)
    pairs = {tuple(model.geom(geom).name for geom in pair) for pair in data.contact.geom}
    assert {(f"left_{x}", f"right_{x}") for x in ("thigh", "shin", "foot")} <= pairs


def test_a_fallen_trunk_still_meets_the_ground(meshed):
    import mujoco

    from pql_hydra import Velocity

    model = Velocity.build_scene(model=str(meshed)).model.compile()
    data = standing(model)
    data.qpos[2:7] = 0.04, 0, 1, 0, 0  # on its head
    mujoco.mj_forward(model, data)
    assert model.npair == 2 and data.sensor("any_contact").data > 0


def test_a_small_robot_and_a_run_of_the_first_release_are_left_alone(meshed):
    from mujoco import mj_saveModel, mj_sizeModel

    def physics(model):
        buffer = np.zeros(mj_sizeModel(model), np.uint8)
        mj_saveModel(model, None, buffer)
        return buffer.tobytes()

    assert physics(prepared(HEXAPOD_FILE)[0]) == physics(prepared(HEXAPOD_FILE, simplify=False)[0])
    floating = '<link name="world"/><joint name="a" type="floating">'
    floating += '<parent link="world"/><child link="trunk"/></joint></robot>'
    write(meshed, meshed.read_text().replace("</robot>", floating))
    old = prepared(meshed, revision=1, feet="foot", pose={"knee": 0.1})[0]
    assert (old.nexclude, hull_vertices(old, "egg"), old.opt.tolerance) == (0, 300, 1e-8)


def test_a_robot_with_many_joints_is_solved_sparsely_and_moves_the_same():
    import mujoco

    robot("many.xml", legs=14)
    ends = []
    for simplify in (True, False):
        model, layout = prepared("many.xml", simplify=simplify)
        assert mujoco.mj_isSparse(model) == simplify
        data = standing(model)
        data.ctrl[:] = layout.rest_ctrl + 0.05
        mujoco.mj_step(model, data, 50)
        ends.append(data.qpos)
    np.testing.assert_allclose(*ends, atol=1e-4)
