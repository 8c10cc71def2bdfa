"""Wheels, held joints and speed limits, as the task drives them."""

import math
from pathlib import Path

import pytest
import torch
from support.robot_files import urdf
from support.robots import idle, robot, velocity
from support.runs import needs

pytestmark = needs("mujoco")
PLAIN = "task.randomize=false"
FOOT = '<geom name="foot{0}" type="sphere" size="0.02" pos="0 0 -0.15"/>'
WHEEL = (
    '<body pos="0 0 -0.15"><joint name="axle{0}"/>'
    '<geom name="foot{0}" type="cylinder" size="0.04 0.01" zaxis="0 1 0"/></body>'
)


def on_wheels():
    keys = robot(key="0.6 -1.2 0", actuator="")
    text = Path("robot.xml").read_text()
    for leg in range(4):
        text = text.replace(FOOT.format(leg), WHEEL.format(leg))
    Path("robot.xml").write_text(text)
    return [*keys, "task.kwargs.joints=[hip,knee,axle]", "task.kwargs.stiffness=40"]


def test_rolling_follows_the_command_at_no_cost_and_only_going_sideways_needs_steps():
    env = velocity(*on_wheels(), PLAIN, "task.kwargs.terms.commands=null")
    task, action = env.task, torch.zeros(4, 12)
    top_speed = math.sqrt(9.81 * task.height)
    task.command = torch.tensor([[0.2 * top_speed, 0, 0]] * 2 + [[0, 0, 1], [0, 0.3, 0]])
    action[0, 8:] = 0.2
    for _ in range(80):
        step = env.step(action)
    info = step.info
    assert info["tracking_error"][0] < 0.03 < info["tracking_error"][1]
    assert info["stride"][:3].tolist() == [1, 1, 1] and info["foot_slip"][0] > -0.005
    assert info["posture"][0] > -0.05 and task.joint_angles[0, 8:].abs().max() <= 2 * math.pi
    assert task.swing.any(1).tolist() == [False, False, False, True]
    seen = task.observe()
    assert (seen["joint_angles"].shape[1], seen["joint_speeds"].shape[1]) == (8, 12)
    facts = env.spec.facts
    assert facts["wheels"] == [f"axle{leg}" for leg in range(4)] == facts["joint_names"][8:]
    assert facts["control_mode"][7:9] == ["position", "velocity"] and facts["stiffness"][8] == 0


def test_a_wheels_gain_varies_without_changing_the_speed_that_it_aims_for():
    varied = velocity(*on_wheels()).physics.varied
    gains = varied("actuator_gainprm")[:, 8:, 0]
    assert gains.std() > 0 and gains.equal(-varied("actuator_biasprm")[:, 8:, 2])


def test_the_policy_drives_and_sees_only_its_joints_in_its_order():
    env = velocity(*robot(), PLAIN, "task.kwargs.joints=[knee3,hip0]")
    resting = idle(env, 30).obs
    for _ in range(30):
        step = env.step(torch.tensor([[-0.3, 0]] * 4))
    moved = (step.obs - resting)[0, env.spec.groups["policy"]["joint_angles"]]
    assert moved.tolist() == pytest.approx([-0.3 * float(env.task.action_scale[0]), 0], abs=0.05)
    assert env.physics.qpos[0, 8:13].tolist() == pytest.approx([-1.2, 0.6] * 2 + [-1.2], abs=0.15)
    held = env.spec.facts["held_joints"]
    assert (held["joint_names"][:2], held["default_pose"][:2]) == (["knee0", "hip1"], [-1.2, 0.6])


def test_a_urdfs_speed_limit_holds():
    file = urdf(limit='lower="-2.6" upper="2.6" effort="15" velocity="2"')
    env = velocity(f"task.kwargs.model={file}", "task.kwargs.terms.fell=null")
    task, fastest = env.task, 0.0
    for step in range(20):
        before = task.joint_angles
        env.step(torch.full((4, 8), (-1.0) ** (step // 5)))
        assert task.joint_speeds.abs().max() <= 2
        fastest = max(fastest, float((task.joint_angles - before).abs().max()) / task.dt)
    assert fastest == pytest.approx(2, abs=1e-3) and env.spec.facts["speed_limit"] == [2] * 8


def test_motors_that_push_at_their_speed_limits_do_not_propel_a_robot_in_flight():
    import mujoco

    file = urdf(limit='lower="-2.6" upper="2.6" effort="15" velocity="2"')
    physics = velocity(f"task.kwargs.model={file}", PLAIN, count=1).physics
    model, data = physics.model, mujoco.MjData(physics.model)
    physics.qpos[:, 2] = 5
    for _ in range(10):
        physics.step(physics.qpos[:, 7:] + 1)
    assert physics.qvel[0, 6:].tolist() == pytest.approx([2] * 8)
    data.qpos[:], data.qvel[:] = physics.qpos[0], physics.qvel[0]
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    assert data.subtree_linvel[1] == pytest.approx([0, 0, -9.81 * 0.2], abs=0.02)
    assert data.subtree_angmom[1] == pytest.approx([0, 0, 0], abs=0.02)


def test_the_payload_is_on_the_trunk_under_a_massless_root():
    keys, start = robot(key=None, root=""), '<body name="trunk" pos="0 0 0.5" >'
    text = Path("robot.xml").read_text().replace(start, f"<body><freejoint/>{start}")
    Path("robot.xml").write_text(text.replace("</worldbody>", "</body></worldbody>"))
    physics = velocity(*keys, "task.kwargs.terms.masses={range:1,payload_range:0.5}").physics
    added = physics.varied("body_mass")[0] - torch.tensor(physics.model.body_mass)
    assert (added > 1e-3).nonzero().tolist() == [[physics.model.body("trunk").id]]


@needs("mujoco_warp")
def test_warp_slows_a_joint_as_mujoco_does():
    """Only our kernel, as Warp's own take a minute to compile for a new robot."""
    import warp as wp

    from pql_hydra.physics.warp_kernels import slow_down

    physics = velocity(f"task.kwargs.model={urdf()}", count=1).physics
    live, held = physics._live, physics._held
    physics.step(torch.zeros(1, 8))
    live["qpos"][0, 3:7], live["qvel"][0] = [0.7, 0.1, -0.5, 0.5], torch.linspace(-40, 60, 14)
    fields = [wp.array(x, float if x is held.limits else int, device="cpu") for x in held]
    inertia, qpos, qvel = (wp.array(live[x], float, device="cpu") for x in ("M", "qpos", "qvel"))
    inputs = [*fields, physics.model.opt.timestep, inertia, qpos, qvel]
    wp.launch(slow_down, 1, inputs, device="cpu")
    physics._slow_down(held)
    assert abs(live["qvel"][0, 6:]).max() == pytest.approx(21)
    assert qvel.numpy() == pytest.approx(live["qvel"], abs=1e-4)
    assert qpos.numpy() == pytest.approx(live["qpos"], abs=1e-5)
