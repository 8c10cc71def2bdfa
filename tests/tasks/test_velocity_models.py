"""task=Velocity takes models as people have them, or says why not."""

import json
import math
from pathlib import Path

import pytest
import torch
from support.robots import HEXAPOD, idle, robot, velocity
from support.runs import charged_steps, needs, resume, train

from pql_hydra import InputError, evaluate_checkpoint

pytestmark = needs("mujoco")
PLAIN = "task.randomize=false"
FLOOR = '<geom name="floor" type="plane" size="0 0 1" pos="0 0 0.1" friction="0.01"/>'
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def with_files():
    Path("parts/meshes").mkdir(parents=True)
    Path("parts/meshes/head.obj").write_text(TETRAHEDRON)
    Path("parts/assets.xml").write_text(
        '<mujoco><compiler meshdir="meshes"/><asset><mesh file="head.obj"/></asset></mujoco>'
    )
    mesh = '<geom type="mesh" mesh="head" pos="0.1 0 0.04" mass="1e-6"/>'
    return robot("parts/robot.xml", top='<include file="assets.xml"/>', trunk=mesh)


SAME_ROBOT = {
    "meshes and includes": with_files,
    "a floor, scenery and their sensors": lambda: robot(
        scenery=FLOOR + '<body pos="0 0 0.2"><geom type="box" size="1 1 0.1"/></body>',
        top='<sensor><contact geom1="foot0" geom2="floor"/></sensor>'
        '<contact><pair geom1="foot0" geom2="floor"/></contact>',
    ),
    "its own options": lambda: robot(top='<option timestep="0.0005" integrator="RK4"/>'),
    "geared servos": lambda: robot(
        actuator='<position joint="{}" gear="2" kp="10" kv="0.25" forcerange="-10 10"/>'
    ),
    "a pose in place of a keyframe": lambda: [
        *robot(key=None),
        "task.kwargs.pose={hip:0.6,knee:-1.2}",
    ],
    "a ball beside it": lambda: [
        *robot(
            key=None, scenery='<body pos="0 0 1"><freejoint/><geom type="sphere" size=".1"/></body>'
        ),
        "task.kwargs.pose={hip:0.6,knee:-1.2}",
    ],
}


@pytest.mark.parametrize("way", SAME_ROBOT)
def test_the_same_robot_written_another_way_moves_the_same(way):
    clean, other = velocity(*robot("clean.xml"), PLAIN), velocity(*SAME_ROBOT[way](), PLAIN)
    for _ in range(15):
        action = 0.3 * torch.randn(4, 8)
        expected, found = clean.step(action), other.step(action)
    columns = slice(clean.spec.obs_dim)
    torch.testing.assert_close(
        found.obs[:, columns], expected.obs[:, columns], atol=0.05, rtol=0.05
    )


@pytest.mark.parametrize(
    ("keys", "feet", "actions"),
    [
        (lambda: robot(legs=8), 8, 16),
        (lambda: robot(actuator='<motor joint="{}" gear="20" ctrlrange="-1 1"/>'), 4, 8),
        (lambda: robot(actuator=""), 4, 8),
        (lambda: robot(key=None), 4, 8),
        (lambda: [*robot(), "task.kwargs.feet=calf."], 4, 8),
        (lambda: HEXAPOD, 6, 18),
        (lambda: HEXAPOD[:1], 6, 18),
    ],
)
def test_it_stands_on_its_feet_at_its_own_height(keys, feet, actions):
    env = velocity(*keys(), PLAIN)
    step, task = idle(env, 50), env.task
    assert (task.num_feet, env.spec.action_dim) == (feet, actions)
    assert task.foot_contacts.all() and not task.other_contacts.any()
    assert not step.terminated.any() and env.age.min() == 50
    assert task.clearance.abs().max() < 0.15 * task.height
    assert task.foot_heights.abs().max() < 0.005 and task.gravity[:, 2].max() < -0.98


def test_heights_scales_and_limits_come_from_the_model():
    task = velocity(*robot()).task
    assert task.base_height == pytest.approx(0.3 * math.cos(0.6) + 0.02)
    assert task.action_scale.tolist() == pytest.approx([task.weight_moment / 40] * 8, abs=0.02)
    torqued = velocity(*robot(actuator='<motor joint="{}" gear="3" ctrlrange="-2 2"/>'))
    assert torqued.physics.model.actuator_forcerange.tolist() == [[-6, 6]] * 8


def test_neighbouring_feet_step_in_turn():
    task = velocity(*robot(legs=6)).task  # left and right, from the back
    task.command[:], task.phase[:] = 1, 0.25
    assert task.swing[0].round().tolist() == [0, 1, 1, 0, 0, 1]
    task.command[:] = 0
    assert not task.swing.any()


def test_velocities_are_in_the_frame_of_the_default_pose():
    env = velocity(*robot(key=None, placing='euler="0 0 1"'), PLAIN, count=1)
    physics, task = env.physics, env.task
    physics.qpos[0, 3:7] = torch.tensor(
        [math.cos(0.5 + math.pi / 4), 0, 0, math.sin(0.5 + math.pi / 4)]
    )
    physics.qvel[0, :6] = torch.tensor([0, 2.0, 0, math.cos(1), -math.sin(1), 0])
    torch.testing.assert_close(task.velocity[0], torch.tensor([2.0, 0, 0]))
    torch.testing.assert_close(task.spin[0], torch.tensor([1.0, 0, 0]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (lambda: [], "needs task.kwargs.model"),
        (lambda: ["task.kwargs.model=gone.xml"], "no such file"),
        (lambda: robot(top="<oops/>"), "Cannot load.*robot.xml"),
        (lambda: robot(root="", key=None), "no free joint.*trunk"),
        (lambda: robot(key="1.5 0")[:1], "rests on its trunk.*hip0"),
        (lambda: [*robot(), "task.kwargs.feet=paw"], "paw matches no.*foot0.*calf0"),
        (lambda: [*robot(), "task.kwargs.feet=*foot"], "not a regular expression"),
        (lambda: [*robot(), "task.kwargs.feet=trunk"], "not what the robot stands on.*foot0"),
        (
            lambda: [*robot(key=None), "task.kwargs.stiffness=0.1"],
            "no keyframe.*cannot stand.*hip0",
        ),
        (lambda: robot(actuator='<velocity joint="{}"/>'), "not a <position> or a <motor>"),
        (lambda: [*robot(), "task.kwargs.pose={elbow:1}"], "matches no joint.*hip0"),
        (lambda: [*robot(), "task.kwargs.pose={knee:-70}"], "from -2.5 to 2.5, in radians"),
        (lambda: [*robot(), "task.kwargs.max_command=[1,1]"], r"\[vx,vy,yaw\]"),
        (lambda: [*robot(), "task.kwargs.terrain=stairs"], "no such terrain"),
        (lambda: [*robot(), "task.kwargs.foot=x"], "Unknown key task.kwargs.foot.*feet"),
    ],
)
def test_a_model_that_it_cannot_use_gets_the_cause_and_the_candidates(keys, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        velocity(*keys())


def test_a_run_finds_its_model_from_another_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("pql_hydra.tasks.legged.velocity.Velocity.max_episode_steps", 10)
    keys = ["task=Velocity", *robot()]
    run = train(tmp_path / "run", *keys)
    resume(run, *keys, "max_steps=176")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert charged_steps(resume(run, "max_steps=200")) == 200
    slippery = "task.kwargs.terms.friction.range=0.2"
    result = evaluate_checkpoint(run, 2, overrides=[slippery])
    assert result["mean_friction"] == pytest.approx(0.2) and result["mean_tracking_error"] > 0
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"trunk": '<geom name="_ground" type="sphere" size="0.01"/>'}, "named _ground"),
        ({"trunk": '<geom name="_geoms_2" type="sphere" size="0.01"/>'}, "named _geoms_2"),
        ({"top": '<custom><numeric name="_height" data="1"/></custom>'}, "named _height"),
        ({"trunk": "<body/>" * 5000}, "5,009 bodies, and at most 1,000"),
    ],
    ids=["ground", "unnamed", "height", "large"],
)
def test_a_name_of_ours_and_a_huge_model_are_refused(parts, message):
    with pytest.raises(InputError, match=message):
        velocity(*robot(**parts))


def test_the_scenery_may_have_any_name():
    velocity(*robot(scenery='<geom name="_ground" type="plane" size="1 1 1"/>'))
