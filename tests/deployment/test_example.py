"""The deployment example, in plain MuJoCo, moves each kind of robot as its task does."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
from support.deployed import add_wheels, edit_robot, untrained
from support.robot_files import urdf
from support.robots import POSITION, robot
from support.runs import ROOT, needs

from pql_hydra import InputError, export

pytestmark = needs("onnx", "onnxruntime", "mujoco")
BOX = '<geom type="box" size="5 5 0.2" pos="0 0 {}" priority="1"/>'


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("example", ROOT / "examples/deploy/run_policy.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def exported(*keys):
    agent, env = untrained(*keys)
    export.main(["checkpoint=agent.pt", "batch=1", "out_model=robot.mjb"])
    return agent, env


def assert_moves_as_the_task(example, file, agent, env, floor=0.0, lift=0.0):
    """Each runs its own closed loop, from the same height."""
    policy = example.Policy("policy.onnx")
    simulation = example.Simulation(file, policy.meta)
    simulation.reset()
    obs, task = env.reset(0), getattr(env, "env", env).task
    start = task.physics.qpos[0].numpy()
    np.testing.assert_allclose(simulation.data.qpos[3:], start[3:], atol=1e-6)
    trunk = simulation.data.qpos[:3] + simulation.upright @ simulation.offset
    assert trunk[2] - floor == pytest.approx(start[2], abs=0.01)
    task.physics.qpos[:, 2] += lift
    simulation.data.qpos[2] += task.physics.qpos[0, 2].item() + floor - trunk[2]
    for _ in range(20):
        simulation.step(policy.targets(simulation.read_sensors(), task.command[0].numpy()))
        step = env.step(torch.from_numpy(agent.predict(obs)))
        obs = step.obs
        assert not step.terminated.any()
        for name, reading in simulation.read_sensors().items():
            wanted = getattr(task, name)[0].numpy()
            if name == "joint_angles":
                reading, wanted = reading[~policy.is_wheel], wanted[~policy.is_wheel]
            np.testing.assert_allclose(reading, wanted, atol=5e-3, err_msg=name)
    assert (lift or task.foot_contacts.any()) and task.joint_speeds.abs().max() > 0.1
    return policy, simulation


def test_a_labs_controller_on_wheels_with_a_massless_root(example):
    keys = robot(key="0.6 -1.2 0")
    add_wheels()
    trunk = '<body name="trunk" pos="0 0 0.5" >\n      <freejoint/>'
    root = '<body name="footprint"><freejoint/><body name="trunk" pos="0.05 0 0.3">'
    edit_robot({trunk: root, "</worldbody>": "</body></worldbody>"})
    agent, env = exported(
        *keys,
        "task.kwargs.joints=[axle,knee3,knee0,hip]",
        "task.kwargs.stiffness={hip:30,knee:45}",
        "task.kwargs.action_scale={hip:0.1,knee:0.1,axle:3}",
        "task.kwargs.action_limit=3",
        "task.kwargs.forward=-x",
        "task.kwargs.max_command=[[0.5,0.9],0.05,0.8]",  # which needs no steps
        "task.kwargs.terms.commands.heading=true",
        "task.kwargs.terms.joint_speeds.scale=0.05",
        "task.history=2",
    )
    assert_moves_as_the_task(example, "robot.mjb", agent, env)
    # In the air: the file's root has another origin, so it can land one substep sooner or later.
    policy, simulation = assert_moves_as_the_task(example, "robot.xml", agent, env, lift=1.0)
    assert policy.session.get_inputs()[0].shape == [1, agent.spec.obs_dim]

    commands, targets = [], policy.targets
    policy.targets = lambda *given: (commands.append(given[1].copy()), targets(*given))[1]
    for seed in range(12):
        example.episode(simulation, policy, np.random.default_rng(seed), 1)
    moving = np.array([command for command in commands if command.any()])
    assert moving[:, 0].min() >= 0.5 and abs(moving[:, 2]).max() == 0.8  # a heading saturates it


def test_coupled_joints_start_closed_and_on_top_of_a_floor_that_is_a_box(example):
    couplings = [
        f'<joint joint1="knee{i}" joint2="hip{i}" polycoef="0 -2 0 0 0"/>' for i in range(4)
    ]
    keys = robot(top=f"<equality>{''.join(couplings)}</equality>", scenery=BOX.format(0.1))
    edit_robot({POSITION.format(f"knee{i}"): "" for i in range(4)})
    agent, env = exported(*keys, "task.kwargs.pose={hip:0.4}", "task.kwargs.action_scale=0.1")
    assert_moves_as_the_task(example, "robot.mjb", agent, env)
    policy, _ = assert_moves_as_the_task(example, "robot.xml", agent, env, floor=0.3)
    assert policy.meta["passive_joints"]["knee0"] == pytest.approx([-0.8], abs=1e-4)
    marker = '<geom type="box" size="1 1 0.01" contype="0" conaffinity="0"/>'
    edit_robot({BOX.format(0.1): BOX.format(-1) + marker})
    assert_moves_as_the_task(example, "robot.xml", agent, env, floor=-0.8)


def test_a_urdf_with_mimic_joints_and_a_speed_limit_runs_from_the_exported_model(example):
    limit = 'lower="-2.5" upper="2.5" effort="20" velocity="1"'
    file = urdf(limit=limit, knee='<mimic joint="{}_hip" multiplier="-2"/>')
    agent, env = exported(f"task.kwargs.model={file}", "task.kwargs.pose={hip:0.5}")
    policy, _ = assert_moves_as_the_task(example, "robot.mjb", agent, env)
    with pytest.raises(example.Unusable, match="out_model="):
        example.Simulation(str(file), policy.meta)


def test_a_servos_lag_is_kept_or_the_model_is_refused(example):
    keys = robot(actuator=POSITION.replace("/>", ' timeconst="0.05"/>'))
    agent, env = exported(*keys, "task.kwargs.action_scale=0.2")
    policy, _ = assert_moves_as_the_task(example, "robot.mjb", agent, env)
    with pytest.raises(example.Unusable, match="own dynamics"):
        example.Simulation("robot.xml", policy.meta)


def test_the_exported_model_cannot_take_the_place_of_the_users():
    robot()
    before = Path("robot.xml").read_bytes()
    with pytest.raises(InputError, match=r"\.mjb"):
        export.main(["checkpoint=agent.pt", "out_model=robot.xml"])
    assert Path("robot.xml").read_bytes() == before
