"""Habits and faults of environments and tasks that people write."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support.runs import differing, latest, needs, program, rows, small, summary, train
from support.toys import Constant, toy

from pql_hydra import (
    TQC,
    Agent,
    Env,
    EnvSpec,
    InputError,
    Step,
    TrainingError,
    evaluate_checkpoint,
    get_algorithm_spec,
    make_env,
)
from pql_hydra.envs.boundary import Boundary
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.observations.normalizer import Normalizer

gym = needs("gymnasium")


def odd(habit="none", *keys, name="Odd"):
    return ["task=gym", f"task.id=support.odd_gyms:{name}-v0", f"task.kwargs.habit={habit}", *keys]


@gym
@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_infinity_at_reset_is_a_bad_world_and_spares_evaluation(mode):
    train("run", *odd("blind_start", f"task.autoreset={mode}"), "max_steps=800", "eval.episodes=9")
    last = rows("run")[-1]
    assert 10 < last["sim/bad_worlds"] < 80 and last["train/return"] == last["eval/return"] == 10


def test_a_torch_task_that_starts_blind_is_a_bad_world_and_gets_finite_actions():
    class Blind(Constant):
        action_low, action_high = [0.5], [1.0]

        def step(self, action):
            self.action, self.just_reset = action, torch.zeros(2, dtype=torch.bool)
            return super().step(action)

        def observe(self):
            return torch.where(self.just_reset & torch.tensor([True, False]), torch.inf, 1)[:, None]

    env = TaskEnv(task := Blind(2, torch.device("cpu")), 1e4)
    assert env.reset(0).tolist() == [[0], [1]]
    step = env.step(torch.tensor([[torch.nan], [0.75]]))
    assert task.action.tolist() == [[0.5], [0.75]] and step.obs.isfinite().all()
    assert step.bad.tolist() == [True, False] and step.valid.tolist() == [False, True]


def test_the_boundary_copies_converts_and_drops_what_a_simulator_should_not_have_sent():
    class Careless(Env):
        spec, num_envs, buffer = EnvSpec(1, (-1.0,), (1.0,)), 3, np.zeros(3)

        def reset(self, seed, stagger=False):
            return self.buffer

        def step(self, action):
            self.action = action
            self.buffer += [1, 1e9, 1]
            yes, no = np.ones((3, 1), int), [False] * 3
            return Step(
                self.buffer, self.buffer, [1, 1, np.nan], yes, yes, yes, no, {"ok": yes > 0}
            )

    env = Boundary(inner := Careless(), 100)
    first, step = env.reset(0), env.step(np.array([np.inf, 0.5, np.nan]))
    assert inner.action.tolist() == [[0], [0.5], [0]] and not first.any()
    assert step.bad.tolist() == [False, True, True] and step.reward.tolist() == [1, 0, 0]
    assert step.terminated.tolist() == [True, False, False] and not step.truncated.any()
    assert step.obs.tolist() == [[1], [0], [1]] and step.info["ok"].tolist() == [1, 0, 0]
    with pytest.raises(InputError, match=r"shape \[2\], not \[3, 1\]"):
        env.step(torch.zeros(2))


@gym
def test_a_numpy_flag_is_logged_and_other_entries_are_named_only_if_asked_for():
    last = rows(train("run", *odd("none", "task.info_keys=[ok]")))[-1]
    assert (last["task/ok"], last["task/final_ok"], last["eval/final_ok"]) == (0.5, 1, 1)
    for key in ("word", "ragged"):
        with pytest.raises(InputError, match=f"task.info_keys: {key} must be one number"):
            train(key, *odd("none", f"task.info_keys=[{key}]"))


@gym
@pytest.mark.parametrize("vectorize", ["sync", "async"])
def test_global_generators_are_seeded_for_each_world_and_left_as_they_were(vectorize):
    keys = odd("global_random", f"task.vectorize={vectorize}", "num_envs=4")
    np.random.seed(1)
    before = random.getstate()
    one, two = train("one", *keys), train("two", *keys, "eval.every_seconds=1e-9")
    assert not differing(latest(one)["agent"], latest(two)["agent"])
    assert np.random.uniform() == np.random.RandomState(1).uniform()
    assert vectorize == "async" or random.getstate() == before
    env = make_env("gym", 4, overrides=keys[1:-1])
    assert len(env.reset(0)[:, 1].unique()) == 4
    env.close()


def test_a_torch_task_that_draws_from_the_global_generator_repeats_and_resumes_exactly():
    from support.runs import resume

    keys = toy("GlobalNoise", "checkpoint.replay=true")
    whole, halves = train("whole", *keys), train("halves", *keys, "max_steps=80")
    assert not differing(latest(whole)["agent"], latest(resume(halves, "max_steps=160"))["agent"])


@gym
def test_neighbouring_seeds_share_no_start():
    env = make_env("gym", 64, overrides=odd()[1:])
    assert len(torch.cat([env.reset(0), env.reset(1)])[:, 1].unique()) == 128


@gym
def test_with_no_time_limit_evaluation_is_cut_with_one_notice(caplog):
    train("run", *odd(name="Endless"))
    assert rows("run")[-1]["eval/cut_share"] == 1 and summary("run")["eval_return"] == 1000
    assert evaluate_checkpoint("run", 1, max_episode_steps=7)["return_mean"] == 7
    caplog.clear()
    train("short", *odd(name="Endless"), "eval.max_episode_steps=3", "eval.every_seconds=1e-9")
    assert summary("short")["eval_return"] == 3 and caplog.text.count("Evaluation cut") == 1


@gym
def test_no_action_passes_a_float64_bound():
    from support.odd_gyms import Odd

    train("run", *odd("double_bounds"), "algo=td3", "algo.exploration_max=5")
    agent = Agent(get_algorithm_spec("td3").build(EnvSpec(2, (-0.1, -0.1), (0.1, 0.1))))
    extreme = agent.to_task_units(torch.tensor([-1.0, 1.0])).numpy()
    assert Odd("double_bounds").action_space.contains(extreme) and extreme[1] > 0.0999999


@gym
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_an_id_with_only_a_vector_entry_point(mode):
    keys = ["task=gym", "task.id=support.odd_gyms:OnlyBatched-v0", f"task.kwargs.mode={mode}"]
    train("run", *keys, "task.info_keys=[ok]", "algo.n_step=1", "checkpoint.replay=true")
    replay = latest("run")["engine"]["replay"]["rows"]
    assert (replay[:, -2] == replay[:, 0] + 1).all() and replay[:, -2].max() == 10
    assert summary("run")["eval_return"] == 10 and rows("run")[-1]["task/final_ok"] == 1


@needs("gymnasium", "imageio_ffmpeg")
def test_an_id_registered_in_the_users_script_is_filmed():
    Path("script.py").write_text(
        "import gymnasium, pql_hydra, support.odd_gyms\n"
        "class Mine(support.odd_gyms.Odd): pass\n"
        "gymnasium.register('Mine-v0', Mine, max_episode_steps=6)\n"
        f"agent = pql_hydra.train_tqc(overrides={small('task=gym', 'task.id=Mine-v0')})\n"
        "pql_hydra.evaluate_checkpoint(agent.run_dir, 1, video='mine.gif')\n"
    )
    program("script.py")
    from PIL import Image

    assert Image.open("mine.gif").n_frames > 1


@gym
def test_one_rig_is_opened_once():
    from support.odd_gyms import Odd

    Odd.opened = 0
    train("run", *odd(), "num_envs=1", "eval.episodes=0", "max_steps=60")
    assert Odd.opened == 1 and summary("run")["eval_return"] is None
    assert latest("run")["engine"]["counters"]["value_updates"] > 0


def test_a_column_that_was_constant_in_training_moves_the_action_only_slightly():
    agent = TQC(overrides=small(*toy("Commanded"), "algo.quiet_start=false")).learn()
    moved = [agent.predict([0.1, 0.3 + x, 300 + 1000 * x]) for x in (0, 0.003, 3)]
    assert abs(moved[1] - moved[0]) < 0.01 < abs(moved[2] - moved[0])
    with pytest.raises(InputError, match="an observation is not finite"):
        agent.predict([np.nan, 0, 0])


def test_restore_takes_the_files_action_bounds(caplog):
    wide, narrow = (Agent(get_algorithm_spec("sac").build(EnvSpec(2, (0,), (x,)))) for x in (8, 1))
    wide.save("wide.pt")
    narrow.restore("wide.pt")
    narrow.save("again.pt")
    assert narrow.spec.action_high == (8,) and narrow.predict([0, 0]) == wide.predict([0, 0])
    assert "other action bounds" in caplog.text


def test_jitter_is_not_magnified_and_a_signal_on_a_large_offset_stays_visible():
    normalizer, noise = Normalizer([True] * 2), torch.randn(999, 2) * torch.tensor([1e-5, 0.5])
    normalizer.update(torch.tensor([0.3, 1e6]) + noise, torch.ones(999, dtype=torch.bool))
    assert normalizer(torch.tensor([0.31, 1e6 + 1])).tolist() == pytest.approx([0.01, 1], rel=0.1)


def test_learning_with_restored_bounds_that_the_task_lacks_is_refused():
    TQC(overrides=small("task.action_high=1")).agent.save("narrow.pt")
    agent = TQC(overrides=small())
    agent.agent.restore("narrow.pt")
    with pytest.raises(InputError, match="other action bounds"):
        agent.learn()


@gym
def test_learning_again_after_a_failure_stores_no_false_transition():
    keys = odd("exits", "task.kwargs.at=14", "algo.n_step=1", "checkpoint.replay=true")
    agent = TQC(overrides=small(*keys, "eval.episodes=0", "topology.replay_capacity=999"))
    with pytest.raises(TrainingError):
        agent.learn()
    replay = latest(agent.learn(max_steps=40).run_dir)["engine"]["replay"]["rows"]
    assert len(replay) == 144 and (replay[:, -2] == replay[:, 0] + 1).all()


@gym
def test_a_refusal_closes_the_rig(monkeypatch):
    closed = []
    monkeypatch.setattr("support.odd_gyms.Odd.close", lambda env: closed.append(env))
    with pytest.raises(InputError, match="would fit") as _kept_alive:
        train("run", *odd(), "num_envs=1", "eval.episodes=0", "topology.replay_capacity=1e10")
    assert len(closed) == 1
