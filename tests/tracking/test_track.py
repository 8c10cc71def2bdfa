"""task=Track: its errors, starts and endings."""

import math

import numpy as np
import pytest
import torch
from support.clips import frames, track, turned, write
from support.deployed import add_wheels, edit_robot
from support.robots import HUMANOID, POSITION, idle, robot
from support.runs import needs

from pql_hydra import doctor

pytestmark = needs("mujoco", "scipy")
EXACT = "task.randomize=false"


def for_evaluation(env):
    env.run_info.evaluating = True
    env.reset(0)
    return env


def test_the_clips_own_states_have_no_error_and_time_out_at_its_end():
    env = for_evaluation(track(write(turned(frames(4, 5), 2.0)), EXACT))
    env.task.replays = True
    steps = [idle(env, 1) for _ in range(50)]
    assert max(step.info["pose_error"].max() for step in steps) < 1e-5
    best = sum(weight for weight in env.task.reward_weights().values() if weight > 0)
    assert min(step.reward.min() for step in steps) == pytest.approx(best, abs=1e-3)
    assert [bool(step.truncated.all()) for step in steps] == [False] * 49 + [True]
    assert steps[-1].info["success"].all() and not steps[-2].info["success"].any()


def test_pose_error_leaves_out_planar_position_and_heading_but_not_height():
    from pql_hydra.tasks import rotations
    from pql_hydra.tasks.tracking import rewards

    task = for_evaluation(track(write(frames(1.5, 2)), EXACT)).task
    qpos, qvel = task.start_state()
    qpos[:, :3] += torch.tensor([[3.0, 4.0, 0.0], [0.0, 0.0, 0.1]])
    qpos[:, 3:7] = rotations.product(rotations.about(2, torch.tensor([2.5, 0.0])), qpos[:, 3:7])
    task.physics.reset(torch.ones(2, dtype=torch.bool), qpos, qvel)
    assert rewards.pose_error(task).tolist() == pytest.approx([0, 0.1], abs=1e-3)
    assert rewards.drift(task).tolist() == pytest.approx([5, 0], abs=1e-3)
    assert task.base_rotation[0].tolist() == pytest.approx([0, 0, -2 * math.sin(1.25)], abs=1e-4)


def test_with_no_action_the_arms_follow_the_clip_until_the_robot_strays():
    env = for_evaluation(track(write(frames(6.3, 10)), EXACT))
    raised = []
    while not (step := idle(env, 1)).terminated.any():
        assert not step.truncated.any()
        raised.append(env.task.joint_angles[0, env.task.joint_names.index("left_shoulder_roll")])
    assert step.info["strayed"].all() and not step.info["success"].any() and max(raised) > 1


def test_training_starts_anywhere_and_more_often_before_where_it_fails():
    from pql_hydra.tasks.tracking.starts import start_frames

    task = track(write(frames(0, 10)), count=64).task

    def seconds():
        return torch.cat([start_frames(task) for _ in range(30)]) * task.dt

    assert seconds().histc(10, 0, 10).min() > 0.07 * 64 * 30
    task.reference.first_frame[:], task.reference.frame[:] = 0, 360  # 7.2 s
    task.terminated[:] = True
    task.reset(task.terminated)
    drawn = seconds()
    assert ((drawn >= 6) & (drawn < 6.5)).float().mean() == pytest.approx(0.525, abs=0.04)


def test_episodes_keep_to_one_clip_of_a_folder_and_evaluation_takes_each_from_its_start():
    write(frames(0, 0.4), "clips/a.csv")
    write(frames(0, 1), "clips/b.csv")
    env = track("clips", "task.kwargs.episode_seconds=0.3", EXACT, count=16)
    env.task.replays, reference, lengths = True, env.task.reference, set()
    for _ in range(40):
        first, frame = reference.first_frame.clone(), reference.frame + 1
        ended = idle(env, 1).truncated
        assert torch.equal(ended, (frame == 20) | (frame == 71) | (frame - first == 15))
        lengths.update((frame - first)[ended].tolist())
    assert max(lengths) == 15 and min(lengths) < 5
    assert sorted(for_evaluation(env).task.reference.frame.tolist()) == [0] * 8 + [21] * 8


def quadruped_clip(angles, speed=0.0, height=0.27):
    times = np.arange(31) / 30
    return write([[speed * t, 0, height, 0, 0, 0, 1, *angles(t) * 4] for t in times])


def test_a_wheel_follows_the_clips_speed_and_not_its_angle():
    keys = robot(key="0.6 -1.2 0")
    add_wheels()
    clip = quadruped_clip(lambda t: [0.6, -1.2, 20 * t], speed=0.8, height=0.288)
    env = for_evaluation(track(clip, EXACT, robot=keys))
    step = idle(env, 45)
    assert env.task.velocity[0, 0] == pytest.approx(0.8, abs=0.15)
    assert step.info["body_orientations"].min() > 0.8


def test_joints_that_follow_others_are_solved_and_held_ones_keep_their_pose():
    couplings = [
        f'<joint joint1="knee{i}" joint2="hip{i}" polycoef="0 -2 0 0 0"/>' for i in range(4)
    ]
    keys = robot(top=f"<equality>{''.join(couplings)}</equality>")
    edit_robot({POSITION.format(f"knee{i}"): "" for i in range(4)})
    clip = quadruped_clip(lambda t: [0.6 + 0.2 * t])
    task = track(clip, "task.kwargs.joints=[hip0,hip1,hip2]", robot=keys).task
    assert task.reference.qpos[-1, 7:].tolist() == pytest.approx(
        [0.8, -1.6] * 3 + [0.6, -1.2], abs=1e-3
    )


def test_doctor_reports_the_clip(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "STEPS", 5)
    monkeypatch.setattr(doctor, "check_machine", list)
    rows = frames(6, 10)
    rows[:, 2] -= 0.02
    keys = ["task=Track", *HUMANOID, f"task.kwargs.motion={write(rows)}", "num_envs=2"]
    assert doctor.main([*keys, "preset=cpu", "--write-task", "cfg/task/Wave.yaml"]) == 0
    out = capsys.readouterr().out
    assert "clip.csv: 4.0 s, 200 steps" in out and "the lowest is -0.020 m" in out
    assert "_shoulder_roll" in out.partition("fastest")[2].splitlines()[0]
    assert doctor.main(["--config-dir", "cfg", "task=Wave", "num_envs=2", "preset=cpu"]) == 0


@needs("mjviser")
def test_play_replays_the_clip_and_draws_it_beside_the_robot():
    from support.play_page import eventually, page_of

    from pql_hydra.viewer.session import Session

    rows = frames(0, 3)
    session = Session(for_evaluation(track(write(rows), count=1)), None, 0)
    for _ in range(100):
        session.step()
    np.testing.assert_allclose(session.physics.qpos[0, 7:], rows[60, 7:], atol=1e-5)
    with page_of(session, "Track") as page:
        page.pause()
        handles = page.server.scene._handle_from_node_name
        trunk = next(x for name, x in handles.items() if name.endswith("/reference1"))
        eventually(lambda: abs(trunk.position[2] - rows[0, 2]) < 0.01)  # out of the squat
        gap = trunk.position - session.physics.qpos[0, :3].numpy()
        assert gap[0] > 0.5 and abs(gap[1]) < 0.05 and "the clip" in page.html()
