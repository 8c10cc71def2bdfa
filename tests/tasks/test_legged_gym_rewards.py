"""The optional rewards, against their definitions worked out one environment at a time."""

import numpy as np
import pytest
import torch
from support.robots import idle, robot, velocity
from support.runs import needs

from pql_hydra import InputError, Velocity
from pql_hydra.errors.term_names import OTHER_TERMS

pytestmark = needs("mujoco")
SETTINGS = [
    *("hip_pos.joints=hip", "base_height.target=0.3", "feet_air_time.threshold=0.1"),
    *("dof_pos_limits.soft=0.4", "torque_limits.soft=0.2", "feet_contact_forces.max_force=20"),
]


def terms(*changes):
    return [f"task.kwargs.terms.{change}" for change in changes]


def test_each_follows_its_formula():
    weights = [f"{name}.weight=1" for name in Velocity.optional_terms]
    env = velocity(*robot(), *terms(*weights, *SETTINGS, "fell=null"), "task.randomize=false")
    task, totals = env.task, dict.fromkeys(Velocity.optional_terms, 0.0)
    task.muted, task.robot.servos.speed_limits = ("commands",), torch.full((8,), 2.0)
    last_speeds, last_action, air, was_down = np.zeros(8), np.zeros(8), np.zeros(4), False
    generator = torch.Generator().manual_seed(0)
    for step in range(1, 61):
        moving = step > 5
        task.command = torch.tensor([[0.5 * moving, 0, 1]] * 4)
        actions = 2 * torch.rand(4, 8, generator=generator) - 1
        info = env.step(actions).info
        readings = (task.joint_angles, task.joint_speeds, task.torques, task.foot_contacts, actions)
        q, speeds, torques, down, action = (x[0].numpy() for x in readings)
        forces, heights = task.foot_forces[0].numpy(), task.foot_heights[0].numpy()
        landed = (air > 0) & (down | was_down)
        air += 0.02
        cycle = (step * 0.02 / task.gait_period + np.array([0, 0.5, 0.5, 0])) % 1
        expected = {
            "torques": torques @ torques,
            "action_rate_l2": ((action - last_action) ** 2).sum(),
            "dof_vel": speeds @ speeds,
            "dof_acc": (((speeds - last_speeds) / 0.02) ** 2).sum(),
            "base_height": (float(env.physics.qpos[0, 2]) - 0.3) ** 2,
            "dof_pos_limits": (abs(q) - 0.4 * np.tile([1.5, 2.5], 4)).clip(0).sum(),
            "dof_vel_limits": (abs(speeds) - 2).clip(0, 1).sum(),
            "torque_limits": (abs(torques) - 4).clip(0).sum(),
            "feet_air_time": (air - 0.1)[landed].sum() * moving,
            "stand_still": abs(q - np.tile([0.6, -1.2], 4)).sum() * (not moving),
            "feet_contact_forces": (np.linalg.norm(forces, axis=1) - 20).clip(0).sum(),
            "hip_pos": q[::2] @ q[::2],
            "contact": (down == ((cycle + 0.5) % 1 < 0.55)).sum(),
            "contact_no_vel": (task.foot_velocities[0].numpy()[down] ** 2).sum(),
            "feet_swing_height": ((heights[~down] - 0.045) ** 2).sum(),
        }
        for name, value in expected.items():
            assert float(info[name][0]) == pytest.approx(value, rel=1e-3, abs=1e-5), name
            totals[name] += abs(value)
        air *= ~(down | was_down)
        last_speeds, last_action, was_down = speeds, action, down
    assert {name for name, total in totals.items() if not total} == {"stumble", "termination"}


def test_the_feet_carry_the_weight_and_a_sideways_force_is_a_stumble():
    env = velocity(*robot(), *terms("stumble.weight=1"), "task.randomize=false")
    assert not idle(env, 50).info["stumble"].any()
    task = env.task
    assert task.foot_forces[0].sum(0).tolist() == pytest.approx([0, 0, 9.81 * task.mass], abs=2)
    env.physics.sensordata[1, task.sensor_columns("foot_force").start] = 500
    assert task.outcome().info["stumble"].tolist() == [0, 1, 0, 0]
    with pytest.raises(InputError, match="senses_foot_forces"):
        velocity(*robot()).task.foot_forces  # noqa: B018


def test_the_cost_of_a_fall_is_not_lost_in_the_floor_at_zero():
    env = velocity(*robot(), *terms("termination.weight=-200"))
    env.physics.qpos[0, 2:7] = torch.tensor([1.0, 0, 1, 0, 0])
    step = idle(env, 1)
    assert step.info["termination"].tolist() == [-200, 0, 0, 0]
    assert step.reward[0] < -190 and step.reward[1:].min() >= 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ang_vel_xy_l2.weight=-1", "Here it is rocking"),
        ("joint_acc_l2.weight=-1", "Here it is dof_acc"),
        ("dof_ac.weight=-1", "Did you mean dof_acc"),
        ("feet_air_time.threshold=0.3", r"off until you give \S+feet_air_time\.weight"),
        ("hip_pos.weight=-1", "matches no joint.*hip0"),
    ],
)
def test_a_change_that_cannot_work_says_what_would(change, message):
    with pytest.raises(InputError, match=message):
        velocity(*robot(), *terms(change))


def test_the_hints_offer_real_terms():
    ours = {**Velocity.terms, **Velocity.optional_terms}
    assert set(OTHER_TERMS) <= set(ours)
    assert not set(" ".join(OTHER_TERMS.values()).split()) & set(ours)
