"""Anymal, the hands and Franka, against their definitions written out for one world."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from support.robots import HEXAPOD, idle, worlds
from support.runs import needs

from benchmarks.extremes import stress
from examples.sparse_tasks.stack_cubes import Stacker
from pql_hydra.envs.conformance import check_env
from pql_hydra.training.evaluation import evaluate

pytestmark = needs("mujoco")
SIZES = {
    "Anymal": (48, 12),
    "FrankaCubeStack": (19, 7),
    "ShadowHand": (211, 20),
    "AllegroHand": (88, 16),
}


def turn(wxyz):
    return Rotation.from_quat(np.roll(wxyz, -1))


def after_some_steps(task):
    env = worlds(task, 1)
    for _ in range(5):
        action = torch.rand(1, env.spec.action_dim) - 0.5
        step = env.step(action)
    state = (x[0].double().numpy() for x in (env.physics.qpos, env.physics.qvel, action))
    return env, step, *state


@pytest.mark.parametrize("task", [*SIZES, "Velocity"])
def test_it_conforms_and_no_world_explodes(task):
    env = worlds(task, 27, *HEXAPOD * (task == "Velocity"))
    assert task not in SIZES or (env.spec.critic_dim, env.spec.action_dim) == SIZES[task]
    assert not check_env(env, 5).problems
    found = stress(env, 100)
    assert not found.exploded and found.top_speed < 15


def test_anymal():
    env, step, qpos, qvel, action = after_some_steps("Anymal")
    command, to_base = env.task.command[0].numpy(), turn(qpos[3:7]).inv()
    velocity = to_base.apply(qvel[:3])
    rest = [0.03, 0.4, -0.8, 0.03, -0.4, 0.8, -0.03, 0.4, -0.8, -0.03, -0.4, 0.8]
    obs = [2 * velocity, qvel[3:6] / 4, to_base.apply([0, 0, -1]), command * [2, 2, 0.25]]
    obs += [qpos[7:] - rest, qvel[6:] / 20, action]
    np.testing.assert_allclose(step.obs[0], np.concatenate(obs), atol=1e-5)
    np.testing.assert_allclose(env.physics.batch.ctrl[0], rest + action / 2, atol=1e-6)
    errors = ((command[:2] - velocity[:2]) ** 2).sum(), (command[2] - qvel[5]) ** 2
    reward = np.exp(-4 * errors[0]) + np.exp(-4 * errors[1]) / 2
    reward -= 2.5e-5 * float(env.task.torques.square().sum())
    terms = sum(step.info[name] for name in ("track_velocity", "track_turning", "torque"))
    assert float(terms) == pytest.approx(0.02 * reward, abs=1e-6)
    assert step.reward == terms.clamp(min=0)
    env.physics.qpos[0, 2:7] = torch.tensor([0.08, 0, 1, 0, 0])  # on its back
    assert idle(env, 1).terminated


@pytest.mark.parametrize("task", ["ShadowHand", "AllegroHand"])
def test_hands(task):
    env, step, qpos, qvel, action = after_some_steps(task)
    hand, joints = env.task, len(qpos) - 7
    goal = np.array([0, -0.39, 0.56] if task == "ShadowHand" else [0, -0.2, 0.52])
    difference = turn(qpos[3:7]) * turn(hand.goal[0].numpy()).inv()
    reward = 1 / (difference.magnitude() + 0.1) - 10 * np.linalg.norm(qpos[:3] - goal)
    assert float(step.reward) == pytest.approx(reward - 0.0002 * action @ action, abs=1e-4)
    obs = step.obs[0].numpy()
    cube = [qpos[:3], qpos[4:7], qpos[3:4], qvel[:3], turn(qpos[3:7]).apply(qvel[3:6]) / 5, goal]
    np.testing.assert_allclose(obs[3 * joints :][:16], np.concatenate(cube), atol=1e-5)
    assert Rotation.from_quat(obs[3 * joints + 20 :][:4]).approx_equal(difference, atol=1e-4)
    np.testing.assert_allclose(obs[-len(action) :], action)

    env.reset(0)
    hand.goal = env.physics.qpos[:, 3:7].clone()
    env.physics.qpos[0, 2] += 0.1  # clear of the fingers, so that it keeps its turn
    old, step = hand.goal, idle(env, 1)
    assert step.reward > 250 and not step.terminated and not hand.goal.equal(old)
    assert idle(env, 1).info["successes"] == 1
    env.physics.qpos[0, 0] += 0.25
    assert idle(env, 1).terminated and hand.successes == 0


def test_frankas_controller_has_mujocos_mass_matrix_and_jacobian():
    import mujoco

    env = worlds("FrankaCubeStack", 1)
    task, model = env.task, env.physics.model
    data, mass, jacobian = mujoco.MjData(model), np.zeros((21, 21)), np.zeros((6, 21))
    data.qpos[:] = env.physics.qpos[0]
    mujoco.mj_forward(model, data)
    for column, unit in zip(mass, np.eye(21)):
        mujoco.mj_mulM(model, data, column, unit)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], model.site("flange").id)
    links = env.physics.sensordata[:, task.columns["link"]].unflatten(1, (7, 7))
    found = task.arm.dynamics(links[..., :3], links[..., 3:], task.sensor("flange"))
    np.testing.assert_allclose(found[0][0], mass[:7, :7], atol=0.01)
    np.testing.assert_allclose(found[1][0], jacobian[:, :7], atol=1e-5)


def test_a_script_stacks_the_cubes():
    env = worlds("FrankaCubeStack", 8)
    assert (env.task.small[:, :2] - env.physics.qpos[:, 16:18]).norm(dim=1).min() > 0.169
    result = evaluate(Stacker(8), env, 0)
    assert result["final_success"] >= 7 / 8 and result["final_stacked"] >= 14
    assert result["final_reaching"] < 0.1 / 8 + 1e-6  # a stack earns nothing else
