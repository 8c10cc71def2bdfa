"""Observations and rewards, worked out from the tasks' definitions."""

import math

import numpy as np
import pytest
import torch
from support.runs import needs

from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.tasks.cartpole import Cartpole
from pql_hydra.tasks.locomotion import Ant, Humanoid
from pql_hydra.tasks.pendulum import Pendulum

CPU = torch.device("cpu")


def test_pendulum_matches_gymnasium_step_for_step():
    reference = pytest.importorskip("gymnasium").make("Pendulum-v1")
    env, rng = TaskEnv(Pendulum(1, CPU), 1e4), np.random.default_rng(0)
    reference.reset(seed=0)
    env.reset(0)
    for step in range(1, 201):
        # Each step from the same state, as float32 and float64 drift apart near the top.
        reference.unwrapped.state = np.array([env.task.angle.item(), env.task.speed.item()])
        action = np.float32(2.5 * np.sign(env.task.speed.numpy()) * rng.uniform(0, 1, 1))
        obs, reward, terminated, truncated, _ = reference.step(action)
        ours = env.step(torch.from_numpy(action)[None])
        np.testing.assert_allclose([*ours.next_obs[0], ours.reward[0]], [*obs, reward], atol=1e-5)
        assert (
            (bool(ours.terminated), bool(ours.truncated))
            == (terminated, truncated)
            == (False, step == 200)
        )


def test_cartpole_reward_failure_and_reset():
    task = Cartpole(4, CPU)
    task.state = torch.tensor([[0, 0, 0, 0], [1, 2, 0.3, -1], [3.01, 0, 0, 0], [0, 0, 1.6, 0]])
    outcome = task.step(torch.zeros(4, 1))
    _, speed, angle, spin = task.observe()[1].tolist()
    assert outcome.reward.tolist() == pytest.approx(
        [1, 1 - angle**2 - 0.01 * abs(speed) - 0.005 * abs(spin), -2, -2]
    )
    assert outcome.terminated.tolist() == [False, False, True, True]
    starts = TaskEnv(Cartpole(2000, CPU), 1e4).reset(0).abs().amax(0)
    assert starts.tolist() == pytest.approx([0.1, 0.25, 0.1, 0.25], rel=0.01)


def test_cartpole_clips_what_it_observes_and_not_its_state():
    task = Cartpole(1, CPU)
    task.state = torch.tensor([[1.0, 20.0, 0.5, -7.0]])
    assert task.observe().tolist() == [[1, 5, 0.5, -5]] and task.state[0, 1] == 20


@needs("mujoco")
def test_cartpole_moves_as_mujoco_moves_the_same_bodies():
    import mujoco

    model = mujoco.MjModel.from_xml_string("""
      <mujoco><option timestep="0.0083"><flag contact="disable"/></option><worldbody><body>
        <joint type="slide" axis="0 1 0"/><geom type="box" size=".1 .125 .1" mass="1"/>
        <body pos=".12 0 0"><joint axis="1 0 0"/>
          <geom type="box" size=".02 .03 .5" pos="0 0 .47" mass="1"/></body>
      </body></worldbody></mujoco>""")
    data, task = mujoco.MjData(model), Cartpole(1, CPU)
    data.qpos[:], data.qvel[:], task.state = (
        [0.1, 0.2],
        [-0.3, 0.4],
        torch.tensor([[0.1, -0.3, 0.2, 0.4]]),
    )
    for action in 0.05 * np.sin(np.arange(25)):
        data.qfrc_applied[0] = 400 * action
        mujoco.mj_step(model, data, 2)
        task.step(torch.tensor([[action]], dtype=torch.float32))
    np.testing.assert_allclose(
        task.observe()[0], np.stack([data.qpos, data.qvel], 1).ravel(), atol=1e-3
    )


def locomotion(cls, worlds):
    from pql_hydra.physics.mujoco_threads import MujocoPhysics

    return cls(MujocoPhysics(cls.mjcf, worlds, cls.substeps, 1))


ANT_RANGES = [(-40, 40), (30, 100), *[(-40, 40), (-100, -30)] * 2, (-40, 40), (30, 100)]
LEG, ARM = (
    [(-45, 15), (-60, 35), (-120, 45), (-160, 2), (-50, 50), (-50, 50)],
    [(-90, 70), (-90, 70), (-90, 50)],
)
DEFINITIONS = {
    Ant: {
        "ranges": ANT_RANGES,
        "gears": [15] * 8,
        "scales": (1, 0.2, 0.1),
        "size": 60,
        "start": 0.44,
    },
    Humanoid: {
        "ranges": [(-45, 45), (-75, 30), (-35, 35), *LEG * 2, *ARM * 2],
        "gears": [67.5] * 3 + [45, 45, 135, 90, 22.5, 22.5] * 2 + [67.5, 67.5, 45] * 2,
        "scales": (0.25, 0.1, 0.01),
        "size": 108,
        "start": 1.34,
    },
}


def by_the_book(cls, before, qpos, qvel, sensors, action):
    """One world, in float64, with a rotation matrix."""
    import mujoco

    known, rotation = DEFINITIONS[cls], np.zeros(9)
    mujoco.mju_quat2Mat(rotation, qpos[3:7])
    rotation, (low, high) = rotation.reshape(3, 3), np.radians(known["ranges"]).T
    way = np.array([1000, 0]) - qpos[:2]
    yaw, roll = (
        math.atan2(rotation[1, 0], rotation[0, 0]),
        math.atan2(rotation[2, 1], rotation[2, 2]),
    )
    bearing = math.remainder(math.atan2(way[1], way[0]) - yaw, 2 * math.pi)
    up, heading = rotation[2, 2], rotation[:2, 0] @ way / np.linalg.norm(way)
    q, w = (2 * qpos[7:] - high - low) / (high - low), known["scales"][1] * qvel[6:]
    obs = [
        qpos[2],
        *rotation.T @ qvel[:3],
        *known["scales"][0] * qvel[3:6],
        yaw,
        roll,
        bearing,
        up,
        heading,
    ]
    obs += [*q, *w, *known["scales"][2] * sensors, *action]
    reward = (np.linalg.norm([1000, 0] - before) - np.linalg.norm(way)) / 0.0166
    reward += 0.1 * (up > 0.93) + 0.5 * min(heading / 0.8, 1)
    if cls is Ant:
        reward += (
            0.5 - 0.005 * action @ action - 0.05 * np.abs(action * w).sum() - 0.1 * (q > 0.99).sum()
        )
        return obs, -2 if qpos[2] < 0.31 else reward, qpos[2] < 0.31
    ratio = np.array(known["gears"]) / 135
    reward += 2 - 0.01 * action @ action - 0.05 * ratio @ np.abs(action * w)
    reward -= 0.25 * ratio @ np.clip(np.abs(q) - 0.98, 0, 0.02) / 0.02
    return obs, -1 if qpos[2] < 0.8 else reward, qpos[2] < 0.8


@needs("mujoco")
@pytest.mark.parametrize("cls", [Ant, Humanoid])
def test_locomotion_observation_reward_and_fall(cls):
    task, falls = locomotion(cls, 8), []
    physics = task.physics
    task.reset(torch.ones(8, dtype=torch.bool))
    qpos = physics.qpos.clone()
    qpos[:, :2] = 50 * torch.randn(8, 2)
    qpos[4:, 3:7] = torch.nn.functional.normalize(torch.randn(4, 4))
    qpos[7, 2:7] = torch.tensor([0.28, 0, 1, 0, 0])  # on its back
    physics.reset(torch.ones(8, dtype=torch.bool), qpos, physics.qvel.clone())
    for step in range(60):
        before = physics.qpos[:, :2].double().numpy()
        action = (2 * torch.rand(8, len(task.effort)) - 1) * (step < 30)
        outcome, obs = task.step(action), task.observe()
        assert obs.shape == (8, DEFINITIONS[cls]["size"])
        state = [
            x.double().numpy() for x in (physics.qpos, physics.qvel, physics.sensordata, action)
        ]
        for world, parts in enumerate(zip(before, *state)):
            expected, reward, fell = by_the_book(cls, *parts)
            np.testing.assert_allclose(obs[world], expected, atol=1e-4, rtol=1e-5)
            assert outcome.reward[world].item() == pytest.approx(reward, abs=1e-3)
            assert outcome.terminated[world] == fell
            falls.append(fell)
    assert any(falls) and not all(falls)


@needs("mujoco")
@pytest.mark.parametrize("cls", [Ant, Humanoid])
def test_locomotion_model_and_starting_states(cls):
    task, known = locomotion(cls, 500), DEFINITIONS[cls]
    model = task.physics.model
    assert model.actuator_gear[:, 0].tolist() == known["gears"]
    assert model.actuator_trnid[:, 0].tolist() == list(range(1, model.njnt))  # in joint order
    assert model.body_mass.sum() == pytest.approx(0.911 if cls is Ant else 40.8, rel=2e-3)
    task.reset(torch.ones(500, dtype=torch.bool))
    qpos, qvel = task.physics.qpos.numpy(), task.physics.qvel.numpy()
    low, high = np.radians(known["ranges"]).T
    rest = np.clip(0, low, high)
    np.testing.assert_allclose(qpos[:, :7], [[0, 0, known["start"], 1, 0, 0, 0]] * 500)
    np.testing.assert_allclose(qpos[:, 7:].min(0), np.maximum(rest - 0.2, low), atol=0.01)
    np.testing.assert_allclose(qpos[:, 7:].max(0), np.minimum(rest + 0.2, high), atol=0.01)
    assert not qvel[:, :6].any() and np.abs(qvel).max() == pytest.approx(0.1, abs=1e-3)


@needs("mujoco")
@pytest.mark.parametrize("cls", [Ant, Humanoid])
def test_the_floor_has_a_friction_of_one(cls):
    import mujoco

    model = locomotion(cls, 1).physics.model
    data = mujoco.MjData(model)
    data.qpos[2] = 0.1
    mujoco.mj_forward(model, data)
    assert data.ncon and (data.contact.friction[:, 0] == 1).all()
