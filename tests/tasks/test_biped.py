"""What `Velocity` derives for a robot on two legs. Whether it learns is for the benchmarks."""

import copy
import math
from pathlib import Path

import pytest
import torch
from support.robot_files import BIPED, urdf
from support.robots import HEXAPOD, HUMANOID, HUMANOID_FILE, idle, velocity
from support.runs import needs

from pql_hydra import InputError, Reward, Velocity
from pql_hydra.tasks.legged.biped import CLEARANCE
from pql_hydra.tasks.legged.velocity import BIPED_ONLY

pytestmark = needs("mujoco")


class Own(Velocity):
    """A test gives it terms."""


def still(*keys):
    return velocity(*keys, "task.randomize=false", count=1).task


def pose(task, **changes):
    """The default pose, with these joints moved."""
    qpos = task.tensor(task.physics.model.key_qpos[:1])
    for name, change in changes.items():
        qpos[0, task.physics.model.joint(name).qposadr[0]] += change
    task.physics.reset(torch.tensor([True]), qpos, torch.zeros_like(task.physics.qvel))


def cost(task, name):
    """Without its weight."""
    return float(task._rewards[name](task))


def lift_of(task, foot):
    from pql_hydra.robot_models.legs import lifts

    changes = lifts(task.physics.model, task.robot.servos.joints, CLEARANCE * task.height)
    return dict(zip(task.joint_names, changes[foot]))


@pytest.mark.parametrize("foot", [0, 1])
@pytest.mark.parametrize("file", ["example", "urdf"])
def test_a_lift_raises_one_foot_straight_up_and_level(file, foot):
    task = still(f"task.kwargs.model={HUMANOID_FILE if file == 'example' else urdf(legs=BIPED)}")
    pose(task, **lift_of(task, foot))
    moved = task.robot.feet.positions[0] - task.tensor(task.robot.feet.stance)
    wanted = torch.zeros(2, 3)
    wanted[foot, 2] = CLEARANCE * task.height
    torch.testing.assert_close(moved, wanted, atol=1e-3, rtol=0)
    assert cost(task, "foot_tilt") < 1e-4


def test_leg_lift_slopes_towards_the_foot_whose_turn_it_is():
    task = still(*HUMANOID)
    task.command, task.phase = torch.tensor([[0.5, 0, 0]]), torch.tensor([0.25])
    foot = int(task.swing.argmax())
    for share in (0, 0.1, 1):
        pose(task, **{name: share * x for name, x in lift_of(task, foot).items()})
        assert cost(task, "leg_lift") == pytest.approx((1 - share) / 2, abs=1e-4)
    pose(task, **lift_of(task, 1 - foot))
    assert cost(task, "leg_lift") == pytest.approx(1, abs=1e-4)
    task.command = torch.zeros(1, 3)
    pose(task)
    assert cost(task, "leg_lift") == 0


def test_a_straight_leg_lifts_by_bending_its_knee():
    lift = lift_of(still(*HUMANOID, "task.kwargs.pose={knee:0}"), 0)
    assert lift["left_knee"] > 0.8 and abs(lift["left_ankle_roll"]) < 1e-3


@pytest.mark.parametrize("joints", ["left", "hip"])
def test_a_leg_whose_driven_joints_cannot_lift_it_costs_nothing(joints):
    task = still(*HUMANOID, f"task.kwargs.joints=[{joints}]")
    task.command = torch.zeros(1, 3)
    pose(task, right_hip_pitch=0.3)
    assert not any(lift_of(task, 1).values()) and cost(task, "leg_lift") == 0


def test_a_lift_of_nothing_is_refused_by_its_key():
    with pytest.raises(InputError, match=r"terms\.leg_lift\.clearance"):
        still(*HUMANOID, "task.kwargs.terms.leg_lift.clearance=0")


def test_posture_frees_pitch_and_holds_roll_yaw_and_arms():
    task, costs = still(*HUMANOID), []
    for joint in ("knee", "hip_roll", "hip_yaw", "elbow"):
        pose(task, **{f"left_{joint}": 0.2})
        costs.append(cost(task, "posture"))
    assert costs == sorted(costs) and 0 < 100 * costs[0] < costs[1]


def test_actions_reach_furthest_at_the_knee_and_least_in_the_arms():
    task = still(*HUMANOID, "task.kwargs.action_scale={right_elbow:0.5}")
    scales = dict(zip(task.joint_names, task.action_scale.tolist()))
    order = [scales[f"left_{x}"] for x in ("elbow", "hip_yaw", "hip_pitch", "knee")]
    assert order == sorted(set(order)) and scales["right_elbow"] == 0.5
    assert all(abs(change) < scales[name] for name, change in lift_of(task, 0).items())


def test_two_legs_in_line_are_no_biped():
    task = still(f"task.kwargs.model={urdf(legs={'fore': (0.2, 0), 'hind': (-0.2, 0)})}")
    assert not task.is_biped and task.outcome().reward.isfinite().all()


def test_feet_cost_once_they_close_in_or_tilt():
    task = still(*HUMANOID)
    pose(task, left_hip_roll=0.2, left_ankle_roll=-0.2)
    assert cost(task, "feet_close") == 0 and cost(task, "foot_tilt") < 1e-3
    pose(task, left_hip_roll=-0.4)
    assert task.robot.feet.positions[0, 0, 1] < task.robot.feet.positions[0, 1, 1]
    assert cost(task, "feet_close") > 0.7
    pose(task, right_ankle_pitch=0.3)
    assert cost(task, "foot_tilt") == pytest.approx(math.sin(0.3) ** 2 / 2, rel=1e-3)


def test_limp_is_left_less_right_and_rocking_leaves_out_yaw():
    env = velocity(*HUMANOID, "task.randomize=false", count=1)
    task = env.task
    for foot, limp in ((0, -1), (1, 1)):
        pose(task, **lift_of(task, foot))
        task.physics.qpos[:, 2] -= 0.002
        assert idle(env, 1).info["limp"] == limp
    task.physics.qvel[0, 3:6] = torch.tensor([3.0, -4.0, 9.0])
    assert task.outcome().info["rocking_speed"] == pytest.approx(5)


@pytest.mark.parametrize(("revision", "ahead"), [(1, 0.1), (2, 0.025)])
def test_a_foot_of_several_shapes_is_sensed_at_their_middle(revision, ahead):
    text = HUMANOID_FILE.read_text()
    for side in ("left", "right"):
        corners = "".join(
            f'<geom type="sphere" size="0.01" pos="{x} {y} -0.04"/>'
            for x in (0.1, -0.05)
            for y in (0.03, -0.03)
        )
        text = text.replace(f'<geom name="{side}_foot" class="foot"/>', corners)
    Path("corners.xml").write_text(text)
    keys = ["task.kwargs.feet=foot", "task.kwargs.pose={knee:0}", f"task.revision={revision}"]
    stance = still("task.kwargs.model=corners.xml", *keys).robot.feet.stance
    assert stance[:, 0] == pytest.approx([ahead, ahead])
    assert (abs(stance[:, 1].sum()) < 1e-9) == (revision == 2)


@pytest.mark.parametrize("keys", [HEXAPOD, [*HUMANOID, "task.revision=1", "task.kwargs.feet=foot"]])
def test_more_legs_and_stored_bipeds_keep_their_rewards_and_damping(keys):
    env = velocity(*keys, count=1)
    task = env.task
    assert not BIPED_ONLY.keys() & task.reward_names()
    assert idle(env, 1).info["alive"] == 1
    stiffness, damping = task.physics.model.actuator_biasprm[:, 1:3].T
    assert damping / stiffness == pytest.approx(0.025)
    with pytest.raises(InputError, match="no such term"):
        still(*keys, "task.kwargs.terms.leg_lift.weight=-1")


def test_what_a_subclass_or_a_key_changed_stays_so(monkeypatch):
    def one(task):
        return torch.ones(task.num_envs)

    terms = {**Velocity.terms, "alive": Reward(one, 0.25), "feet_close": Reward(one, 0.5)}
    del terms["tilt"]
    monkeypatch.setattr(Own, "terms", terms)
    for robot in (HUMANOID, HEXAPOD):
        keys = [f"task.target={__name__}:Own", "task.kwargs.terms.stride.weight=0"]
        info = idle(velocity(*robot, *keys, count=1), 8).info
        assert (info["alive"], info["feet_close"], info["stride"]) == (0.25, 0.5, 0)
        assert "tilt" not in info and ("leg_lift" in info) == (robot is HUMANOID)


def test_a_copy_of_the_terms_is_ours_and_a_table_without_stride_gains_nothing(monkeypatch):
    def rewards(robot, terms):
        monkeypatch.setattr(Own, "terms", terms)
        task = still(*robot, f"task.target={__name__}:Own")
        return {name: term.weight for name, term in task._rewards.items()}

    for robot in (HUMANOID, HEXAPOD):
        assert rewards(robot, copy.deepcopy(Velocity.terms)) == rewards(robot, Velocity.terms)
    no_gait = {name: term for name, term in Velocity.terms.items() if name != "stride"}
    assert rewards(HUMANOID, no_gait).keys() <= no_gait.keys()
