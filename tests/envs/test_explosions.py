"""What counts as an explosion, and how its cause is named."""

import numpy as np
import pytest
import torch
from support.robots import HEXAPOD, idle, worlds
from support.runs import latest, needs, rows, small, train
from support.toys import Scripted, toy

from pql_hydra import TQC, Env, EnvSpec, Step, TrainingError, make_env
from pql_hydra.envs.boundary import Boundary
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.observations.layout import ObservationGroup, ObservationLayout
from pql_hydra.training.health import Health

REPORTER = ["task.id=support.odd_gyms:Reporter-v0", "task.privileged_keys=[mass]"]


class Given(Env):
    """Gives the rows and rewards that it is told to."""

    policy = ObservationGroup.of({"angle": [1], "speed": [1]})
    layout = ObservationLayout(policy, ObservationGroup.of({"mass": [1]}))
    spec = EnvSpec.of(layout, (-1.0,), (1.0,))
    num_envs = 2

    def __init__(self, row, reward):
        self.rows, self.reward = np.array([[0, 0, 0], row]), [0, reward]

    def step(self, action):
        yes, no = [True] * 2, [False] * 2
        return Step(self.rows, self.rows, self.reward, no, no, yes, no, {})


@pytest.mark.parametrize(
    ("row", "reward", "cause"),
    [
        ([0, 0, 1e9], 1e9, None),
        ([0, -500, 1e9], 0, "the observation speed[0] was -500, beyond task.value_limit=100"),
        ([0, 0, np.inf], 0, "the privileged observation mass[0] was inf"),
        ([0, 0, 0], np.nan, "the reward was nan"),
    ],
)
def test_only_the_policys_columns_of_a_users_simulator_are_limited(row, reward, cause):
    env = Boundary(Given(row, reward), 100)
    step = env.step(torch.zeros(2))
    assert step.bad.tolist() == [False, cause is not None]
    assert step.reward[1] == (0 if cause else reward) and env.explosion_cause() == cause


@needs("gymnasium")
@pytest.mark.parametrize(("bonus", "bad"), [(1e12, False), (1e300, True)])
def test_gymnasium_keeps_a_large_reward_and_privileged_value(bonus, bad):
    keys = [*REPORTER, f"task.kwargs.bonus={bonus}", "task.kwargs.mass=1e12"]
    step = idle(make_env("gym", 2, overrides=keys), 4)
    assert step.bad.tolist() == [bad, False] and step.next_obs[1].tolist() == pytest.approx(
        [4, 1e12]
    )
    assert float(step.reward[0]) == pytest.approx(0 if bad else bonus)


def test_a_rare_reward_beyond_the_limit_is_learned():
    keys = toy("Bonus", "num_envs=64", "max_steps=6400", "algo.batch_size=256")
    more = ["topology.replay_capacity=6400", "algo.warmup_steps=1280", "algo.actor_lr=0.01"]
    agent = TQC(overrides=small(*keys, *more, "algo.critic_lr=0.01")).learn()
    assert rows(agent.run_dir)[-1]["sim/bad_worlds"] == 0 and agent.predict([1.0]) > 0.9


@pytest.mark.parametrize("captured", [False, True])
def test_a_torch_task_names_the_term_and_remembers_it(captured):
    task = Scripted(3, torch.device("cpu"), explode=[0, 2, 0])
    task.privileged = lambda: {"mass": torch.full((3, 1), 1e6)}  # which only has to be finite
    env = TaskEnv(task, 1e4)
    env.capturable_with = [env.task.generator] if captured else []  # which looks at no value
    assert not idle(env, 1).bad.any() and env.explosion_cause() is None
    assert not idle(env, 2).bad.any()
    assert env.explosion_cause() == (
        "the observation speeds[1] was 5e+04, beyond task.value_limit=10000"
    )


@needs("mujoco")
@pytest.mark.parametrize(
    ("speed", "cause"),
    [(5e3, r"qvel\[0\] of joint .* beyond task.value_limit=1000"), (np.nan, "mjWARN_BADQVEL")],
)
def test_a_mujoco_task_names_the_joint_or_the_engines_warning(speed, cause):
    env = worlds("Ant", 2, "task.history=2")
    env.env.physics.qvel[1, 0] = speed
    env.env.physics.qpos[1, 2] = 10
    assert idle(env, 1).bad.tolist() == [False, True]
    idle(env, 1)
    row = {"env_steps": 1, "sim/bad_worlds": 1}
    with pytest.raises(TrainingError, match=cause):
        Health(None, 1000, env.explosion_cause).require(row, torch.nn.Linear(1, 1))


@needs("mujoco")
@pytest.mark.parametrize("randomize", [True, False])
def test_a_robot_with_a_stiffness_above_the_limit_trains(randomize, monkeypatch):
    monkeypatch.setattr("pql_hydra.tasks.legged.velocity.Velocity.max_episode_steps", 10)
    keys = ["task.kwargs.stiffness=1200", "task.kwargs.substeps=20", f"task.randomize={randomize}"]
    last = rows(train("run", "task=Velocity", *HEXAPOD, *keys, "checkpoint.replay=true"))[-1]
    assert last["sim/bad_worlds"] == last["eval/bad_worlds"] == 0 and last["value_updates"] > 0
    saved = latest("run")
    shift, scale = (saved["agent"][f"normalizer.{name}"] for name in ("shift", "scale"))
    column = int(shift.argmax())
    seen = (saved["engine"]["replay"]["rows"][:, column] - shift[column]) * scale[column]
    assert shift[column] > 1000 and seen.abs().max() < 3 and (seen.std() > 0.5) == randomize
