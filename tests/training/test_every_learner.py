"""PPO, categorical critics and students go through all that a run does."""

import shutil

import numpy as np
import pytest
import torch
from support.robots import robot
from support.runs import (
    CATEGORICAL,
    differing,
    latest,
    needs,
    resume,
    rows,
    summary,
    train,
    trainer_of,
)
from support.toys import toy

from pql_hydra import InputError, evaluate_checkpoint, export, make_env
from pql_hydra import train as train_command
from pql_hydra.runs.loading import load_saved
from pql_hydra.runtime.engine import derive_seed

STUDENT = ["algo=distill", "algo.teacher=teacher", "task.history=3"]


@pytest.mark.parametrize("keys", [["algo=ppo"], STUDENT, *CATEGORICAL], ids=" ".join)
def test_a_resumed_run_equals_an_unbroken_one_and_its_config_repeats_it(keys):
    if keys is STUDENT:
        train("teacher", "task.history=2")
    keys = [*keys, "checkpoint.replay=true"]
    whole, half = train("whole", *keys), train("half", *keys, "max_steps=96")
    assert train_command.main(["--config=whole/config.yaml", "hydra.run.dir=again"]) == 0
    assert differing(latest(whole)["agent"], latest(half)["agent"])
    halfway = summary(half)["eval_return"]
    shutil.rmtree("teacher", ignore_errors=True)
    for other in (resume(half, "max_steps=160"), "again"):
        assert not differing(latest(whole)["agent"], latest(other)["agent"])
    evaluated = evaluate_checkpoint(whole, 2, seed=derive_seed(0, "evaluation"))
    assert evaluated["return_mean"] == summary(whole)["eval_return"] != halfway


@needs("onnx", "onnxruntime")
@pytest.mark.parametrize("keys", [["algo=ppo"], STUDENT], ids=" ".join)
def test_the_export_gives_the_agents_actions_and_its_own_test_vector(keys):
    import json

    import onnxruntime

    if keys is STUDENT:
        train("teacher", *toy("Offset"))
    export.main([f"checkpoint={train('run', *keys, *toy('Offset'))}"])
    session, agent = onnxruntime.InferenceSession("policy.onnx"), load_saved("run")[0]
    meta = {k: json.loads(x) for k, x in session.get_modelmeta().custom_metadata_map.items()}
    found = session.run(None, {"obs": np.array(meta["test_obs"], "float32")})[0]
    np.testing.assert_allclose(found, meta["test_action"], atol=1e-5)
    np.testing.assert_allclose(found, agent.predict(meta["test_obs"]), atol=1e-5)
    layout = [(x["name"], x["start"], x["size"], x["age"]) for x in meta["observation_layout"]]
    ages = range(meta["history"])[::-1]
    assert layout == [("obs", 4 * slot, 4, age) for slot, age in enumerate(ages)]


def test_a_student_is_shown_the_teachers_action_for_the_teachers_own_history_and_learns_it():
    teacher = load_saved(train("teacher", "task.history=2", "algo.quiet_start=false"))[0]
    trainer = trainer_of(*STUDENT)
    trainer.engine.tick()
    rollout = trainer.engine.rollout
    torch.testing.assert_close(2 * rollout.label, teacher(rollout.obs[..., 3:]))
    run = train("student", *STUDENT, "max_steps=1600", "log_every_seconds=0", "algo.actor_lr=0.01")
    losses = [row["policy/loss"] for row in rows(run) if "policy/loss" in row]
    assert losses[-1] < 0.1 * losses[0]


@needs("mujoco")
def test_a_teacher_sees_terms_that_the_student_lacks_and_sees_them_without_noise():
    legs = ["task=Velocity", *robot(), "eval.episodes=0"]
    teacher = load_saved(train("teacher", *legs, "max_steps=8", "algo.quiet_start=false"))[0]
    blind = [*legs, *STUDENT, "task.kwargs.terms.velocity=null"]
    trainer = trainer_of(*blind)
    trainer.engine.tick()
    task = trainer.env.env.task
    assert not any(name.startswith("velocity") for name in trainer.spec.groups["policy"])
    clean = [task.terms[name](task) for name in teacher.spec.groups["policy"]]
    torch.testing.assert_close(trainer.engine.actor.obs[:, -8:], teacher(torch.cat(clean, 1)))
    with pytest.raises(InputError, match=r"algo\.teacher=.*action_scale"):
        trainer_of(*blind, "task.kwargs.action_scale=0.1")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (toy("Counter"), "has 1 actions, and this task has 2"),
        (["task.action_high=1"], "action_high"),
        (["task=Cartpole"], r"action_low is \[-2\], not \[-1\]"),
        (["algo.teacher=nowhere"], "algo.teacher: There is no checkpoint"),
        (["algo.teacher=null"], "needs algo.teacher"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(keys, message, tmp_path):
    train("teacher", "max_steps=8", "eval.episodes=0")
    with pytest.raises(InputError, match=message):
        train("student", *STUDENT, *keys)
    assert not (tmp_path / "student").exists()


@needs("mujoco")
def test_a_teacher_sees_what_a_tasks_own_observe_makes_of_its_terms():
    task = make_env("Anymal", 2, overrides=["device=cpu"]).task
    task.physics.qvel[:, 6:] = 1000
    assert task.observer(None)()["joint_speeds"].unique().tolist() == [5]
