"""Naming, stopping, keeping and fine-tuning runs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support.runs import (
    charged_steps,
    config_of,
    latest,
    needs,
    resume,
    rows,
    small,
    summary,
    train,
    trainer_of,
)
from support.toys import Constant, toy

from pql_hydra import PPO, TQC, InputError, evaluate_checkpoint
from pql_hydra.config.composer import Composer
from pql_hydra.runs.loading import load_saved

OFTEN = ["eval.every_seconds=1e-6", "eval.max_episode_steps=5"]


def test_a_run_finishes_at_the_first_evaluation_that_reaches_the_goal(capsys):
    run = train("run", *toy("Constant"), *OFTEN, "stop_at_return=5")
    ending = {
        "status": "finished",
        "stopped_by": "stop_at_return",
        "env_steps": 40,  # after the first update
        "eval_return": 5,
    }
    assert ending.items() <= summary(run).items()
    assert summary(resume(run))["env_steps"] == 40 and "Raise it" in capsys.readouterr().out
    assert charged_steps(resume(run, "stop_at_return=5.1")) == 160
    assert "stopped_by" not in summary(run)
    with pytest.raises(InputError, match=r"eval\.episodes=0"):
        train("other", "stop_at_return=1", "eval.episodes=0")


@pytest.mark.parametrize("name", ["007", "[draft] é 2", "true"])
def test_a_name_stays_as_it_was_typed(name):
    assert config_of(f"name={name}", "task=Pendulum", "preset=cpu").name == name


def test_callbacks_dict_overrides_and_a_task_class():
    class Paid(Constant):
        def __init__(self, num_envs, device, pay):
            super().__init__(num_envs, device)
            self.pay = pay

        def step(self, action):
            return super().step(action)._replace(reward=torch.full((self.num_envs,), self.pay))

    seen = []

    def watch(agent, metrics):
        seen.append((metrics["eval/return"], agent.predict([1.0]).shape))
        return len(seen) == 3

    keys = {
        "task": {"kwargs": {"pay": 2.0}},
        "eval.every_seconds": 1e-6,
        "algo.horizon": np.int64(2),
    }
    agent = PPO(Paid, overrides=keys, num_envs=4, compile=False, logger="none", name="a, ${b}")
    agent.learn(max_steps=800, callbacks=[watch])
    assert seen == [(10, (1,))] * 3 and agent.config["task"]["name"] == "Paid"
    assert [agent.summary[key] for key in ("env_steps", "stopped_by", "name")] == [
        24,
        "callback",
        "a, ${b}",
    ]
    with pytest.raises(ZeroDivisionError):
        agent.learn(max_steps=800, callbacks=[lambda *_: 1 / 0])
    assert latest(agent.run_dir)["engine"]["counters"]["env_steps"] == 32
    with pytest.raises(InputError, match="list of functions"):
        agent.learn(callbacks=watch)


def test_kept_checkpoints_are_small_and_hold_the_policy_of_their_step():
    keys = ["checkpoint.keep_every_steps=60", "algo.actor_hidden=[128,128]"]
    run = resume(train("run", *keys, "max_steps=80"), "max_steps=160")
    kept = sorted(run.glob("checkpoints/step_*.pt"))
    assert [int(path.stem[5:]) for path in kept] == [64, 120, 184]  # the last, after a refill
    assert kept[0].stat().st_size < (run / "checkpoints/latest.pt").stat().st_size / 2
    assert evaluate_checkpoint(kept[0], 2) == evaluate_checkpoint(
        train("short", *keys, "max_steps=64"), 2
    )
    assert trainer_of(*keys, f"init_from={kept[1]}").engine.counters.prior_updates == 14
    for attempt in (lambda: resume(kept[0]), lambda: TQC.load(kept[0]).learn()):
        with pytest.raises(InputError, match="init_from="):
            attempt()


@needs("tensorboard")
def test_tensorboard_has_the_rows_of_metrics_jsonl():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = resume(train("run", "logger=tensorboard", "max_steps=80"), "max_steps=160")
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert set(events.Tags()["scalars"]) == {key for row in rows(run) for key in row}
    found = {event.step: event.value for event in events.Scalars("eval/return")}
    assert found == pytest.approx({row["env_steps"]: row["eval/return"] for row in rows(run)})


@pytest.mark.parametrize("algo", ["tqc", "td3", "ppo"])
def test_fine_tuning_starts_from_the_policy_and_moves_it_gently(algo):
    keys = [f"algo={algo}", "algo.average_tau=1", "eval.episodes=0"]
    source = load_saved(train("source", *keys, "max_steps=320"))[0]
    obs, before = torch.randn(50, 3), trainer_of(*keys, "init_from=source", "num_envs=4", "seed=3")
    assert torch.equal(before.agent(obs), source(obs))
    tuned = load_saved(train("tuned", *keys, "init_from=source", "max_steps=256"))[0]
    untrained, fresh = (
        trainer_of(*keys).agent,
        load_saved(train("fresh", *keys, "max_steps=256"))[0],
    )

    def moved(a, b):
        return (a.algorithm.predict(obs) - b.algorithm.predict(obs)).abs().max()

    assert 0 < moved(tuned, source) < 0.1 * moved(fresh, untrained)
    Path("source").rename("gone")
    assert latest(resume("tuned", "max_steps=288"))["engine"]["counters"]["prior_updates"] > 10


def test_a_run_that_names_no_task_takes_its_sources():
    train(
        "source",
        "algo=sac",
        *toy("Counter", "task.kwargs.explode_to=7"),
        "max_steps=8",
        "task.history=2",
    )
    config = config_of("init_from=source", "task.kwargs.explode_at=9")
    assert config.task.kwargs == {"explode_to": 7, "explode_at": 9} and config.task.history == 2
    assert (config.algo["name"], config.algo["actor_hidden"]) == ("sac", [16])
    assert config_of("algo=distill", "algo.teacher=source").task.target == "support.toys:Counter"
    assert config_of("init_from=source", "task=Cartpole").task.kwargs == {}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["algo.actor_hidden=[32]"], r"algo.actor_hidden=\[16\], not \[32\]"),
        (["algo.activation=relu"], "algo.activation=elu"),
        (["algo=sac"], r"algo=tqc.*critic.head.weight has shape"),
        (["task=Cartpole"], "3 observations, 1 actions, and this task 4"),
        (["task.history=2"], "task.history=1"),
        (["task.action_high=1"], "task.action_high"),
    ],
)
def test_a_source_that_does_not_fit_is_refused_by_name(keys, message):
    TQC(overrides=small("eval.episodes=0")).save("source.pt")
    with pytest.raises(InputError, match=message):
        train("run", "init_from=source.pt", *keys)
    assert not Path("run").exists()


def test_numpy_numbers_in_a_task_leave_its_checkpoint_readable():
    class Timed(Constant):
        dt = np.float64(0.05)

    TQC(Timed, overrides=small()[1:]).save("agent.pt")
    assert load_saved("agent.pt")[0].spec.facts == {"control_dt": 0.05}


def test_a_saved_config_keeps_its_patterns():
    keys = toy("Counter", r"task.kwargs.explode_at={hip.*:1,\(a|b\):2}")
    saved = config_of(*small("algo=sac", *keys)).model_dump()
    composer = Composer()
    values = composer.request(composer.overrides([], saved)).values
    assert values["task"]["kwargs"] == {"explode_at": {"hip.*": 1, "(a|b)": 2}}
