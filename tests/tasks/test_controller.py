"""A lab's own controller, set up by keys."""

import math
import re
from pathlib import Path

import pytest
import torch
from support.robot_files import BIPED, urdf
from support.robots import idle, robot, velocity
from support.runs import ROOT, needs, train

from pql_hydra import InputError, LeggedModelTask, Reward, Velocity, make_env
from pql_hydra.runs.clipping import saved_limits
from pql_hydra.runs.loading import load_saved

pytestmark = needs("mujoco")


def keys(*changes):
    return [*robot(), *(f"task.kwargs.{change}" for change in changes)]


def test_a_joints_target_takes_its_own_scale_and_actions_beyond_one():
    env = velocity(*keys("action_scale={knee:0.1,knee3:0.2}", "action_limit=4", "terms.delay=null"))
    task, hips = env.task, float(velocity(*robot()).task.action_scale[0])
    scales = torch.tensor([hips, 0.1] * 3 + [hips, 0.2])
    targets = task.targets(torch.tensor([[3.0], [-9], [0], [0]]).expand(4, 8))
    torch.testing.assert_close(targets[0], task.default_pose + 3 * scales)
    torch.testing.assert_close(targets[1], task.default_pose - 4 * scales)
    assert env.spec.action_high == (4,) * 8 and env.spec.facts["action_limit"] == 4


def test_an_export_keeps_the_wider_actions():
    run = train("run", "task=Velocity", *keys("action_limit=4"), "max_steps=8", "eval.episodes=0")
    file = run / "checkpoints/latest.pt"
    agent, content = load_saved(file)
    assert agent.spec.action_high[0] == 4 and saved_limits(content, file, agent.spec) is None


@pytest.mark.parametrize(("revision", "noise"), [(2, 0.05), (1, 1.0)])
def test_noise_is_scaled_with_its_observation_except_in_a_stored_run(revision, noise):
    changes = keys("terms.joint_speeds.scale=0.05", "terms.gravity={noise:0,scale:[1,2,3]}")
    task = velocity(*changes, f"task.revision={revision}", count=32).task
    task.physics.qvel[:, 6:] = 10
    seen = task.observe()
    assert float((seen["joint_speeds"] - 0.5).abs().max()) == pytest.approx(noise, rel=0.05)
    assert seen["gravity"][0].tolist() == [0, 0, -3]
    settings = task.deployment_facts()["observation_settings"]
    assert (settings["joint_speeds"]["scale"], settings["gravity"]["scale"]) == (0.05, (1, 2, 3))


@pytest.mark.parametrize("key", ["max_command", "terms.commands.largest"])
def test_commands_fill_their_ranges(key):
    env = velocity(
        *keys(f"{key}=[[0.5,1.5],0.2,[-1,0]]", "terms.commands.standing_share=0"), count=99
    )
    assert env.task.command.amin(0).tolist() == pytest.approx([0.5, -0.2, -1], abs=0.06)
    assert env.task.command.amax(0).tolist() == pytest.approx([1.5, 0.2, 0], abs=0.06)
    assert env.spec.facts["command_ranges"] == [[0.5, 1.5], [-0.2, 0.2], [-1, 0]]


def test_a_heading_command_turns_the_short_way_within_its_range():
    env = velocity(*keys("terms.commands={heading:true,every:null}"), "task.randomize=false")
    commands = env.task.states["commands"]
    commands.target_heading = torch.tensor([-3.0, 2.0, 0.0, 0.0])
    commands.has_heading = torch.tensor([True, True, True, False])
    env.physics.qpos[:, 3:7] = torch.tensor([math.cos(1.5), 0, 0, math.sin(1.5)])  # 3 rad
    seen = idle(env, 1).obs[:, env.spec.groups["policy"]["command"]]
    assert seen[:, 2].tolist() == pytest.approx([math.pi - 3, -0.5, -1, 0], abs=0.01)


def test_the_documented_controller():
    text = re.search("```yaml\n(.*?)```", (ROOT / "docs/legged.md").read_text(), re.DOTALL)[1]
    Path("cfg/task").mkdir(parents=True)
    Path("cfg/task/Ours.yaml").write_text(text)
    urdf("robot.urdf", legs=BIPED)
    env = make_env("Ours", 2, overrides=["device=cpu"], config_dir="cfg")
    facts = env.spec.facts
    assert facts["joint_names"][:3] == ["right_hip", "right_knee", "right_ankle"]
    assert facts["stiffness"][:3] == [80, 120, 30] and env.spec.action_high[0] == 4
    assert idle(env, 2).info["dof_acc"].max() < 0


class Squat(LeggedModelTask):
    class Keys(LeggedModelTask.Keys):
        depth: float = 0.1

    terms = {
        **{name: Velocity.terms[name] for name in ("joint_angles", "fell", "masses", "delay")},
        "low": Reward(lambda task: (task.clearance + task.keys.depth).abs(), -1.0),
    }


def test_a_table_of_scales_may_name_joints_that_are_held():
    env = velocity(*keys("joints=knee", "action_scale={knee:0.25,hip0:0.5}"))
    assert env.spec.facts["action_scale"] == [0.25] * 4


def test_another_task_takes_the_same_robot_and_keys(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    env = velocity(*keys("joints=knee", "depth=1"), "task.target=test_controller:Squat")
    assert env.spec.action_dim == 4
    assert idle(env, 1).reward.tolist() == pytest.approx([-1] * 4, abs=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("action_scale={elbow:1}", "elbow matches no joint.*hip0"),
        ("action_limit=0", "action_limit=0"),
        ("max_command=[[1,0],1,1]", "lower end must come first"),
        ("stiffness=[20,30]", "one number, or {pattern: number}"),
        ("max_command=[-1,1,1]", "from 0 to 100"),
        ("terms.commands.largest=[[0,1,2],1,1]", r"\[low,high\]"),
        ("terms.spin.scale=[1,2]", r"spin\.scale=.*one number, or 3"),
        ("terms.spin.scale=big", "must be a number"),
    ],
)
def test_a_bad_key_is_named(change, message):
    with pytest.raises(InputError, match=message):
        velocity(*keys(change))
