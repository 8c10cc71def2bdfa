"""Figures that must not read better than the truth."""

from pathlib import Path

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.robots import worlds
from support.runs import needs, rows, summary, train, trainer_of
from support.toys import Scripted, toy

from pql_hydra import (
    Curriculum,
    Event,
    Metric,
    Observation,
    Reward,
    Termination,
    TermTask,
    make_env,
)
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.runtime.episodes import EpisodeStats
from pql_hydra.training import evaluation
from pql_hydra.training.evaluation import evaluate
from pql_hydra.training.signals import StopRequest

CPU = torch.device("cpu")
REPORTER = "task.id=support.odd_gyms:Reporter-v0"


def still(obs):
    return torch.zeros(len(obs), 1)


def scripted(**script):
    return TaskEnv(Scripted(4, CPU, **script), 1e4)


def training_figures(env, steps):
    stats = EpisodeStats(env.num_envs, env.max_episode_steps, CPU)
    obs = env.reset(0)
    for _ in range(steps):
        step = env.step(still(obs))
        stats.expect(step)
        stats.add(step)
    return stats.collect()


@pytest.mark.parametrize("at", [1, 3])
def test_when_every_episode_explodes_all_have_failed_and_no_term_has_a_mean(at):
    assert evaluate(still, scripted(explode=[at]), 0) == {
        "return_mean": 0,
        "return_std": 0,
        "episodes": 4,
        "terminated_share": 1,
        "exploded_share": 1,
        "bad_worlds": 4,
    }


@pytest.mark.parametrize(("pay", "expected"), [(1, 5), (-1, -10)])
def test_exploding_early_never_pays(pay, expected):
    result = evaluate(still, scripted(pay=pay, explode=[0, 0, 1, 9]), 0)
    assert result["return_mean"] == expected
    assert result["mean_error"] == result["final_error"] == 3 and result["length_mean"] == 10
    assert result["exploded_share"] == result["terminated_share"] == 0.5


def test_an_exploded_episode_is_no_success():
    result = evaluate(still, scripted(succeed=[5], explode=[0, 2, 2, 2]), 0)
    assert result["share_success"] == result["final_success"] == 0.25
    assert result["share_early"] == 1  # nothing says whether that is good, so they are left out


@pytest.mark.parametrize(("pay", "expected"), [(1, 5), (-1, -10)])
def test_training_counts_an_exploded_episode_as_a_failure_too(pay, expected):
    found = training_figures(scripted(pay=pay, succeed=[10, 0], explode=[0, 0, 6, 9]), 10)
    assert found["train/return"] == expected and found["train/exploded_share"] == 0.5
    assert (found["train/terminated_share"], found["task/final_success"]) == (0.75, 0.25)
    assert training_figures(scripted(explode=[1]), 3) == {
        "sim/bad_worlds": 12,
        "train/terminated_share": 1,
        "train/exploded_share": 1,
    }


def test_explosions_are_shown_and_never_reach_stop_at_return(capsys, caplog):
    keys = toy("Scripted", "stop_at_return=1", "eval.every_seconds=1e-9", "max_steps=80")
    assert summary(train("clean", *keys))["stopped_by"] == "stop_at_return"
    assert "exploded" not in capsys.readouterr().out
    assert "stopped_by" not in summary(train("run", *keys, "task.kwargs.explode=[0,4]"))
    lines = capsys.readouterr().out.splitlines()
    assert any("% of training episodes exploded" in line for line in lines)
    assert all("1 of 2 episodes exploded" in line for line in lines[-3:-1])
    assert caplog.text.count("as failures. In the latest, the observation speeds[1]") == 1


def test_a_flag_is_shown_as_a_share_of_episodes(capsys):
    train("run", *toy("Scripted", "task.kwargs.succeed=[8,0,0,0]", "eval.episodes=4"))
    row = rows("run")[-1]
    shares = {key: value for key, value in row.items() if key.startswith("eval/share_")}
    assert shares == {"eval/share_success": 0.25, "eval/share_early": 1}
    assert (row["eval/mean_success"], row["eval/final_early"]) == (1 / 32, 0)
    assert "success 25% of episodes, early 100% of episodes, alive 1," in capsys.readouterr().out


def steps_so_far(task, *mask):
    return task.run_info.steps.expand(task.num_envs).float()


class Termed(TermTask):
    mjcf, max_episode_steps = "slider.xml", 3
    terms = {
        "where": Observation(lambda task: task.physics.qpos),
        "alive": Reward(lambda task: torch.ones(task.num_envs), 1.0),
        "fading": Reward(steps_so_far, 1.0),
        "level": Curriculum(steps_so_far),
        "wind": Event(steps_so_far, every=1.0),
        "near": Metric(lambda task: torch.arange(task.num_envs) < 2),
        "out": Termination(lambda task: torch.arange(task.num_envs) == 0),
    }


@needs("mujoco")
def test_a_task_of_terms_has_flags_and_sees_the_runs_step_but_keeps_its_levels(monkeypatch):
    Path("slider.xml").write_text(
        '<mujoco><worldbody><body><joint name="x" type="slide"/><geom size="1"/></body></worldbody>'
        '<actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>'
    )
    monkeypatch.syspath_prepend(Path(__file__).parent)
    env = worlds("Pendulum", 4, "task.target=test_evaluation:Termed")
    env.run_info.evaluating = True
    result = evaluate(still, env, 0, run_steps=700)
    shares = {key: x for key, x in result.items() if key.startswith("share_")}
    assert shares == {"share_near": 0.5, "share_out": 0.25}
    assert (result["mean_fading"], result["mean_level"], result["mean_wind"]) == (700, 0, 0)


def test_evaluation_sees_the_runs_step_and_its_resets_do_not():
    last = rows(train("run", *toy("Fading", "task.history=2")))[-1]
    assert last["eval/return"] == 5 * 160
    assert last["eval/mean_level"] == 0 < last["task/level"]


@needs("gymnasium")
@pytest.mark.parametrize("key", ["task.autoreset=same_step", "task.autoreset=next_step"])
def test_gymnasiums_flags_and_keys_that_come_only_at_an_end(key, caplog):
    keys = "task.info_keys=[solved,upright,alive,reward_up,distance,won,seconds]"
    env = make_env("gym", 4, overrides=[REPORTER, keys, key])
    trained, result = training_figures(env, 4), evaluate(still, env, 0)
    shares = {key: x for key, x in result.items() if key.startswith("share_")}
    assert shares == {"share_solved": 0.5, "share_upright": 1, "share_won": 0.5}
    for name, mean, final in [("distance", 3, 3), ("seconds", 8, 8), ("won", 1 / 8, 0.5)]:
        assert result[f"mean_{name}"] == trained[f"task/{name}"] == mean
        assert result[f"final_{name}"] == trained[f"task/final_{name}"] == final
    assert not caplog.text and not [key for key in (*trained, *result) if "reported" in key]


@needs("gymnasium")
@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        ([REPORTER], "alive, distance, reward_up, seconds, solved, upright, won. Did you mean"),
        (["task.id=support.odd_gyms:OnlyBatched-v0", "task.kwargs.mode=SameStep"], "ok, ragged"),
    ],
)
def test_a_misspelt_info_key_is_absent_and_the_keys_seen_are_listed(keys, seen, caplog):
    train("run", "task=gym", *keys, "task.info_keys=[solvd]")
    assert not [key for row in rows("run") for key in row if "solvd" in key]
    assert "no solvd" in caplog.text and f"The keys seen: {seen}" in caplog.text


@pytest.mark.parametrize("graphs", [True, False])
def test_40_evaluations_share_one_stream(graphs, monkeypatch):
    """The stand-in counts streams and graphs. It does not model torch's pool of streams."""
    trainer, cuda = trainer_of(*toy("Constant", f"cuda_graphs={graphs}")), FakeCuda()
    trainer.eval_env.capturable_with = [trainer.eval_env.task.generator]  # as on a GPU
    monkeypatch.setattr("gc.collect", lambda: None)
    monkeypatch.setattr(evaluation, "evaluate", lambda *a, **k: evaluate(*a, cuda=cuda, **k))
    hook = evaluation.Evaluation(trainer, StopRequest())
    hook.keys = hook.keys.model_copy(update={"max_episode_steps": 2})
    with cuda:
        for _ in range(40):
            hook.on_row({"env_steps": 0}, still, True)
    assert len(cuda.graphs) == (40 if graphs else 0)
    assert len(cuda.streams) == (2 if graphs else 1)  # with the default stream
