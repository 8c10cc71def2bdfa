"""Each world's own physics, and terrain. Warp runs here on a CPU."""

import numpy as np
import pytest
import torch
from support.robots import idle, robot, velocity
from support.runs import differing, latest, needs, resume, rows, train

from pql_hydra import InputError
from pql_hydra.tasks.legged.terrain import LEVELS

pytestmark = needs("mujoco")
EVENTS = ("start_pose", "friction", "masses", "centre_of_mass", "gains", "delay", "push")
TERRAIN = "task.kwargs.terrain=all"


def only(*kept):
    return [f"task.kwargs.terms.{name}=null" for name in EVENTS if name not in kept]


def spread(env, steps=25):
    """How far worlds that take the same actions drift apart."""
    for index in range(steps):
        env.step(torch.full((env.num_envs, 8), 0.6 * (-1) ** (index // 4)))
    return float(env.physics.qpos.std(0).max())


@pytest.mark.parametrize("event", EVENTS)
def test_each_event_alone_parts_the_worlds(event):
    often = ["task.kwargs.terms.push.every=0.1"] * (event == "push")
    assert spread(velocity(*robot(), *only(event), *often)) > 1e-4


def test_randomize_false_leaves_only_the_commands_to_differ():
    env = velocity(*robot(), "task.randomize=false")
    assert spread(env) < 1e-7
    obs, groups = idle(env, 1).obs, env.spec.groups
    command = groups["policy"]["command"]
    assert obs[:, command].std(0).min() > 0
    obs[:, command] = obs[:, groups["policy"]["clock"]] = 0
    assert (obs == obs[0]).all()


def test_the_policy_sees_noise_and_the_critics_the_truth():
    env = velocity(*robot(), count=64)
    step, groups = idle(env, 1), env.spec.groups
    true = step.obs[:, groups["privileged"]["base_state"]][:, :3]
    noise = step.obs[:, groups["policy"]["velocity"]] - true
    torch.testing.assert_close(true, env.task.velocity)
    assert 0.09 < noise.abs().max() <= 0.1001
    parameters = step.obs[:, groups["privileged"]["true_parameters"]]
    torch.testing.assert_close(parameters[:, 0], step.info["friction"])
    torch.testing.assert_close(parameters[:, 1], step.info["masses"] * env.task.mass)


def test_a_delay_of_a_step_is_the_same_motion_one_step_later():
    keys = [*robot(), *only("delay")]
    late, prompt = (velocity(*keys, f"task.kwargs.terms.delay.range={x}") for x in (0.02, 0))
    actions = torch.cat([torch.zeros(1, 4, 8), torch.rand(10, 4, 8)])
    for before, now in zip(actions, actions[1:]):
        late.step(now), prompt.step(before)
    torch.testing.assert_close(late.physics.qpos, prompt.physics.qpos)


# The hinge is there as the engines weigh the contacts of a body with only slides differently.
BLOCK = """<mujoco><option integrator="implicitfast"/><worldbody>
<geom type="plane" size="0 0 1" priority="1"/>
<body pos="0 0 0.05"><joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
<joint axis="0 0 1"/><geom size="0.05" mass="{mass}" /></body></worldbody>
<actuator><position joint="x" kp="{kp}"/></actuator></mujoco>"""


@pytest.mark.parametrize("sim", ["mujoco", pytest.param("warp", marks=needs("mujoco_warp"))])
def test_a_varied_world_moves_as_a_model_written_with_its_values(sim):
    import mujoco

    from pql_hydra.physics.mujoco_threads import MujocoPhysics

    def engine(count, mass, kp, friction, fields=()):
        spec = mujoco.MjSpec.from_string(BLOCK.format(mass=mass, kp=kp))
        spec.geoms[0].friction[0] = friction
        if sim == "mujoco":
            return MujocoPhysics(spec, count, 60, 1, fields)
        from pql_hydra.physics.warp import WarpPhysics

        return WarpPhysics(spec, count, 60, torch.device("cpu"), 8, 16, fields)

    fields = ("body_mass", "actuator_gainprm", "actuator_biasprm", "geom_friction")
    written = [engine(1, *case) for case in ((1, 30, 1.0), (3, 30, 0.2), (1, 60, 0.5))]
    physics = engine(3, 1, 1, 1.0, fields)
    for field in fields:
        physics.vary(field, torch.tensor(np.stack([getattr(x.model, field) for x in written])))
    for each in (physics, *written):
        each.step(torch.ones(each.num_envs, 1))
    expected = torch.cat([each.qpos for each in written])
    torch.testing.assert_close(physics.qpos, expected, atol=1e-5, rtol=0)
    assert expected[:, 0].diff().abs().min() > 0.01
    with pytest.raises(InputError, match="varied_fields"):
        physics.vary("dof_damping", torch.ones(3, 2))


def test_the_grounds_height_is_where_a_ray_meets_it():
    import mujoco

    env = velocity(*robot(), TERRAIN)
    model, ground = env.physics.model, env.task.ground
    data, hit = mujoco.MjData(model), np.zeros(1, np.int32)
    data.qpos[:3] = -50
    mujoco.mj_forward(model, data)
    cells = torch.randint(6 * 64, (300, 2)) + torch.tensor([0, 4 * 64]) + 1e-3
    points = ground.cell * cells
    down = np.array([0, 0, -1.0])
    rays = [9 - mujoco.mj_ray(model, data, [x, y, 9], down, None, 1, -1, hit) for x, y in points]
    np.testing.assert_allclose(ground.height(points), rays, atol=1e-3)
    assert np.ptp(rays) > 2 * env.task.height


def test_a_robot_stands_on_every_tile_and_stays_on_its_own():
    env = velocity(*robot(), TERRAIN, "task.randomize=false", count=60)
    task = env.task
    task.level = torch.arange(60) % LEVELS
    env.reset(0)
    idle(env, 40)
    assert (env.age == 40).all() and task.clearance.abs().max() < 0.3 * task.height
    tiles = (env.physics.qpos[:, :2] / task.ground.tile).floor()
    assert len(tiles.unique(dim=0)) == 60
    env.physics.qpos[:, 0] += 0.52 * task.ground.tile
    env.physics.qpos[:, 2] = task.base_height
    idle(env, 1)
    assert (env.physics.qpos[:, :2] / task.ground.tile).floor().equal(tiles)


def test_levels_follow_the_distance_covered_and_falls():
    env = velocity(*robot(), TERRAIN)
    task = env.task
    task.level = torch.tensor([3, 3, 3, 3])
    task.states["terrain_level"].travel = torch.tensor([[9.0, 10], [5, 10], [1, 10], [9, 10]])
    task.terminated = torch.tensor([False, False, False, True])
    task.reset(torch.ones(4, dtype=torch.bool))
    assert task.level.tolist() == [4, 3, 2, 2]
    assert idle(env, 1).info["terrain_level"].tolist() == [4, 3, 2, 2]


@pytest.fixture
def short_episodes(monkeypatch):
    monkeypatch.setattr("pql_hydra.tasks.legged.velocity.Velocity.max_episode_steps", 6)


def test_levels_survive_a_default_resume_and_evaluation_keeps_its_own(short_episodes, monkeypatch):
    def well_walked(term, task):
        term.travel = torch.full((task.num_envs, 2), 9.0)

    monkeypatch.setattr("pql_hydra.tasks.legged.terrain_level.TerrainLevel.update", well_walked)
    train("run", "task=Velocity", *robot(), TERRAIN, "eval.episodes=10")
    before = latest("run")["engine"]["lasting"]["terms.terrain_level.level"]
    resume("run", "max_steps=168")  # with the refill, eight steps: one episode or two
    after = latest("run")["engine"]["lasting"]["terms.terrain_level.level"]
    assert before.min() >= 2 and set((after - before).tolist()) <= {1, 2}
    assert {row["eval/mean_terrain_level"] for row in rows("run") if "eval/return" in row} == {4.5}


def test_a_resume_with_replay_is_exact(short_episodes):
    keys = ["task=Velocity", *robot(), TERRAIN, "checkpoint.replay=true"]
    keys.append("task.kwargs.terms.push.every=0.1")
    resume(train("parts", *keys, "max_steps=80"), "max_steps=160")
    assert not differing(latest("parts")["agent"], latest(train("whole", *keys))["agent"])


def test_settings_that_would_not_do_what_they_say_are_named():
    with pytest.raises(InputError, match="at=start"):
        velocity(*robot(), "task.kwargs.terms.friction.at=reset")
    with pytest.raises(InputError, match="only one"):
        velocity(
            *robot(),
            "task.kwargs.max_command=[1,1,1]",
            "task.kwargs.terms.commands.largest=[2,0,0]",
        )
