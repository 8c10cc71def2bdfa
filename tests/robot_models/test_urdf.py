"""A URDF loads as it comes, and a model's file may be saved in any usual way."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.robot_files import (
    TETRAHEDRON,
    joint,
    mesh,
    prepared,
    servo_names,
    told,
    urdf,
    write,
)
from support.robots import robot
from support.runs import needs, train

from pql_hydra import InputError, evaluate_checkpoint
from pql_hydra.envs.stored_model import ModelFiles, StoredModel, store
from pql_hydra.physics.robot_facts import robot_facts

pytestmark = needs("mujoco")


def test_it_keeps_its_masses_and_limits_and_its_feet_are_found():
    model, layout = prepared(urdf())
    assert model.body_subtreemass[1] == pytest.approx(8.2) and model.nbody == 10
    assert model.actuator_forcerange.tolist() == [[-15, 15]] * 8
    assert layout.speed_limits.tolist() == [21] * 8
    assert layout.feet == [["FL_foot"], ["FR_foot"], ["RL_foot"], ["RR_foot"]]
    assert prepared("dog.urdf", feet="foot")[1].feet == layout.feet
    assert "The feet are what it stands on: FL_foot, FR_foot" in told(layout)


SHELL = (
    '<link name="shell"><collision><geometry><sphere radius="0.05"/></geometry></collision></link>'
)
SAME_ROBOT = {
    "a floating joint": '<link name="world"/>' + joint("a", "floating", "world", "trunk", "0 0 1"),
    "fixed to the world": '<link name="world"/>' + joint("a", "fixed", "world", "trunk", "0 0 1"),
    "a footprint": '<link name="base"/>' + joint("a", "fixed", "base", "trunk", "0.1 0 0.4"),
    "a link with no mass": SHELL + joint("a", "fixed", "trunk", "shell", "0 0 0.1"),
    "Gazebo's tags": "<!-- a -- b --><gazebo><sensor:camera name='eye'/></gazebo>",
}


@pytest.mark.parametrize("way", SAME_ROBOT)
def test_the_same_robot_written_another_way_is_the_same(way):
    plain, other = prepared(urdf())[0], prepared(urdf(top=SAME_ROBOT[way]))[0]
    for field in ("key_qpos", "body_mass", "body_ipos", "body_inertia", "actuator_gainprm"):
        np.testing.assert_allclose(getattr(other, field), getattr(plain, field), atol=1e-9)


def test_a_mimic_joint_follows_and_has_no_action():
    file = urdf(knee='<mimic joint="{}_hip" multiplier="-2"/>')
    model, layout = prepared(file)
    assert servo_names(model) == ["FL_hip", "FR_hip", "RL_hip", "RR_hip"] and layout.has_chains
    hips, knees = model.key_qpos[0, 7::2], model.key_qpos[0, 8::2]
    assert knees == pytest.approx(-2 * hips, abs=1e-4) and abs(hips).min() > 0.5
    assert "mimic another joint: FL_knee" in told(layout)


def test_what_an_exporter_leaves_at_zero_is_replaced_and_told():
    file = urdf(limit='lower="-2" upper="2" effort="0" velocity="0"', foot_inertia=0)
    model, layout = prepared(file)
    assert model.actuator_forcerange[:, 1].min() > 10 and np.isinf(layout.speed_limits).all()
    assert "effort of 0 is taken as not given, for FL_hip" in told(layout)
    assert "inertia that no body can have, and get a near one: FL_foot" in told(layout)


@pytest.mark.parametrize(
    ("filename", "top"),
    [
        ("package://dog/meshes/head.obj", ""),
        ("package://renamed/meshes/head.obj", ""),
        ("../meshes/head.obj", '<mujoco><compiler meshdir="../meshes/other"/></mujoco>'),
        ("meshes/head.obj", '<mujoco><compiler meshdir="../meshes"/></mujoco>'),
        ("..\\meshes\\HEAD.OBJ", ""),
        ("file://{}/src/dog/meshes/head.obj", ""),
    ],
)
def test_a_mesh_is_found_and_moves_with_the_runs_copy(filename, top, tmp_path):
    write("src/dog/meshes/head.obj", TETRAHEDRON)
    shape = mesh("collision", filename.format(tmp_path))
    file = urdf(tmp_path / "src/dog/urdf/dog.urdf", top=top, trunk=shape)
    before = robot_facts(prepared(file)[0])
    store(ModelFiles.of(file), tmp_path / "run", "model")
    shutil.rmtree("src")
    model = prepared(StoredModel.of_run(Path("run").rename("moved")).copy.file)[0]
    assert model.nmesh == 1 and robot_facts(model) == before


def test_two_meshes_of_one_name_stay_two():
    write("visual/head.obj", TETRAHEDRON.replace(".1", ".2"))
    write("collision/head.obj", TETRAHEDRON)
    shapes = mesh("visual", "visual/head.obj") + mesh("collision", "collision/head.obj")
    model = prepared(urdf(trunk=shapes))[0]
    visual, collision = model.geom_rbound[model.geom_dataid >= 0]
    assert visual == pytest.approx(2 * collision)


def test_a_visual_mesh_that_is_missing_or_unreadable_is_a_notice():
    write("head.dae", "<COLLADA/>")
    write("tail.stl", "solid tail\nendsolid\n")
    layout = prepared(
        urdf(trunk="".join(mesh("visual", x) for x in ("head.dae", "tail.stl", "gone.obj")))
    )[1]
    assert "cannot read: head.dae, tail.stl, gone.obj" in told(layout)


def test_a_missing_mesh_in_an_mjcf_is_dropped_only_if_it_has_no_mass():
    asset = '<asset><mesh file="gone.obj"/></asset>'
    geom = '<geom type="mesh" mesh="gone" contype="0" conaffinity="0" {}/>'
    assert "gone.obj" in told(prepared(robot(top=asset, trunk=geom.format('density="0"')))[1])
    with pytest.raises(InputError, match=r"trunk takes its mass from the mesh gone.obj"):
        prepared(robot(top=asset, trunk=geom.format("")))


def included():
    robot("inner.xml", trunk='<site name="Rücken"/>')
    return write("scene.xml", '<mujoco>\n<!-- 90° --><include file="inner.xml"/>\n</mujoco>')


@pytest.mark.parametrize("make", [lambda: urdf(top="<!-- 90°, für den Rücken -->"), included])
@pytest.mark.parametrize(
    ("encoding", "line_end", "rename"),
    [
        ("utf-8-sig", "\r\n", str.upper),
        ("utf-16", "\r\n", str.lower),
        ("cp1252", "\r", lambda name: f"{name}.txt"),
    ],
)
def test_other_encodings_line_ends_and_names_give_the_same_robot(make, encoding, line_end, rename):
    file = make()
    for path in Path().iterdir():
        write(path, path.read_text("utf-8").replace("knee", "Knöchel"))
    expected = robot_facts(prepared(file)[0])
    for path in Path().iterdir():
        path.write_bytes(path.read_text("utf-8").replace("\n", line_end).encode(encoding))
    file = file.rename(rename(file.name)).resolve()
    assert robot_facts(prepared(file)[0]) == expected
    assert len(ModelFiles.of(file).digests) == len([*Path().iterdir()])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: urdf(trunk=mesh("collision", "package://a/b.stl")),
            "package://a/b.stl.*not found",
        ),
        (lambda: urdf("dog.urdf.xacro", top='<xacro:leg side="left"/>'), "xacro .*dog.urdf.xacro"),
        (lambda: urdf(top="<link>"), "Cannot load.*line"),
        (lambda: urdf(limit='effort="1" velocity="fast"'), "Cannot load.*fast"),
        (lambda: write("empty.urdf", ""), "Cannot load.*empty.urdf"),
        (lambda: urdf(top='<link name="a"/>' * 2000), "2,013 bodies, and at most 1,000"),
        (lambda: urdf(top=" " * 21_000_000), "21 megabytes of XML, and at most 20"),
        (
            lambda: robot(trunk='<replicate count="9999">' * 2 + "<geom/>" + "</replicate>" * 2),
            "geoms, and at most 5,000",
        ),
        (lambda: robot(trunk="<joint/>" * 60_000), "XML elements, and at most 50,000"),
    ],
    ids=["mesh", "xacro", "broken", "speed", "empty", "links", "bytes", "replicate", "elements"],
)
def test_a_file_that_cannot_be_used_gets_the_cause(make, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        prepared(make())


def test_it_trains_with_no_other_key_and_its_run_outlives_the_files(monkeypatch, capsys):
    monkeypatch.setattr("pql_hydra.tasks.legged.velocity.Velocity.max_episode_steps", 5)
    write("lab/dog/meshes/head.obj", TETRAHEDRON)
    file = urdf("lab/dog/urdf/dog.urdf", trunk=mesh("collision", "package://dog/meshes/head.obj"))
    run = train("run", "task=Velocity", f"task.kwargs.model={file}", "max_steps=48")
    assert "task.kwargs.pose={FL_hip:" in capsys.readouterr().out
    before = evaluate_checkpoint(run, 1)["return_mean"]
    shutil.rmtree("lab")
    assert evaluate_checkpoint(run.rename("moved"), 1)["return_mean"] == before
