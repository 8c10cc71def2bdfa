"""A policy meets a task that it does not fit, under every command that pairs the two."""

import shutil
from pathlib import Path

import pytest
from support.robots import robot
from support.runs import ROOT, config_of, latest, needs, resume, small, train, trainer_of
from support.toys import Constant

from pql_hydra import TQC, InputError, evaluate_checkpoint, play
from pql_hydra.training.trainer import Trainer

BRIEF = ["max_steps=8", "eval.episodes=0"]
POSE = "task.kwargs.pose={hip:0.5}"
HIP, KNEE = (
    f'<position joint="{x}0" kp="40" kv="1" forcerange="-20 20"/>' for x in ("hip", "knee")
)
EDITS = {
    "actuators reordered": (HIP + KNEE, KNEE + HIP, "action 0 drives hip0, and here knee0"),
    "other gains": (KNEE, KNEE.replace("40", "20"), "stiffness of knee0 is 40, not 20"),
    "another keyframe": ("0.6 -1.2", "0.6 -1.0", "default_pose of knee0 is -1.2, not -1"),
    "another robot": ('pos="0.18 ', 'pos="0.28 ', r"position of the body thigh2 is \[0.18"),
}


def edit(old, new, file="robot.xml"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def evaluated(checkpoint, *overrides):
    return evaluate_checkpoint(checkpoint, 2, max_episode_steps=5, overrides=overrides)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return train(folder / "run", "task=Velocity", *robot(folder / "robot.xml"), POSE, *BRIEF)


@pytest.fixture
def run(trained):
    """A copy of the run, and one of its robot as robot.xml."""
    robot()
    return Path(shutil.copytree(trained, "run"))


@needs("mujoco", "mjviser")
@pytest.mark.parametrize("change", EDITS)
def test_every_command_refuses_another_robot_and_names_the_difference(change, run, monkeypatch):
    monkeypatch.setattr("pql_hydra.viewer.browser.serve", lambda *_, **__: None)
    *texts, message = EDITS[change]
    edit(*texts)
    model, before = "task.kwargs.model=robot.xml", (run / "checkpoints/latest.pt").read_bytes()
    task = ["task=Velocity", *robot("unused.xml")[1:], model, POSE]
    commands = [
        lambda: evaluated(run, model),
        lambda: resume(run, model, "max_steps=16"),
        lambda: play.main([f"checkpoint={run}", model]),
        lambda: train("new", f"init_from={run}", *task, *BRIEF),
        lambda: train("new", "algo=distill", f"algo.teacher={run}", *task, *BRIEF),
    ]
    for command in commands:
        with pytest.raises(InputError, match=message):
            command()
    assert (run / "checkpoints/latest.pt").read_bytes() == before and not Path("new").exists()


@needs("mujoco")
def test_keys_given_on_purpose_apply_and_excuse_nothing_else(run):
    keys = ["task.kwargs.stiffness=20", "task.kwargs.pose={hip:0.4}"]
    assert evaluated(run, *keys)["mean_torque"] != evaluated(run)["mean_torque"]
    assert (
        Trainer(config_of(f"init_from={run}", *keys, *small(*BRIEF)[1:])).spec.facts["stiffness"]
        == [20] * 8
    )
    edit("0.6 -1.2", "0.6 -1.0")
    for key in keys:
        with pytest.raises(InputError, match="default_pose of"):
            evaluated(run, "task.kwargs.model=robot.xml", key)


@needs("mujoco")
def test_a_stress_test_of_stiffness_keeps_the_action_scale(run):
    scale, stiff = latest(run)["spec"]["facts"]["action_scale"][0], "task.kwargs.stiffness=200"
    assert scale > 0.3  # which is the default at that stiffness
    assert evaluated(run, stiff) == evaluated(run, stiff, f"task.kwargs.action_scale={scale}")
    assert evaluated(run, stiff) != evaluated(run, stiff, "task.kwargs.action_scale=0.3")


@needs("mujoco")
def test_a_new_run_that_forgets_a_key_of_its_source_is_refused(run):
    with pytest.raises(InputError, match=r"default_pose of hip0 is 0\.5, not 0\.6"):
        trainer_of(f"init_from={run}", "task=Velocity", *robot(), *BRIEF)


@needs("mujoco")
def test_a_forgotten_key_is_not_excused_by_another_that_moves_its_default():
    train("run", "task=Velocity", *robot(), "task.kwargs.action_scale=0.2", *BRIEF)
    with pytest.raises(InputError, match=r"action_scale of hip0 is 0\.2, not"):
        trainer_of("init_from=run", "task=Velocity", *robot(), "task.kwargs.stiffness=2", *BRIEF)


@needs("mujoco")
def test_other_friction_is_a_condition_to_choose_and_no_change_to_resume_with(run):
    edit('<joint axis="0 1 0"', '<joint frictionloss="2" axis="0 1 0"')
    assert evaluated(run, "task.kwargs.model=robot.xml") != evaluated(run)
    with pytest.raises(InputError, match="frictionloss of the joint hip0 is 0, not 2"):
        resume(run, "task.kwargs.model=robot.xml", "max_steps=16")
    shutil.copy("robot.xml", run / "model/robot.xml")
    with pytest.raises(InputError, match="frictionloss"):
        evaluated(run)


class Named(Constant):
    order = ("angle", "speed")

    def observe(self):
        return {name: Constant.observe(self) for name in self.order}


def test_two_terms_of_one_width_may_not_change_places(monkeypatch):
    TQC(Named, overrides=small(*BRIEF)[1:]).save("agent.pt")
    monkeypatch.setattr(Named, "order", ("speed", "angle"))
    for attempt in (lambda: evaluated("agent.pt"), TQC.load("agent.pt").learn):
        with pytest.raises(
            InputError, match=r"are angle \(1\), speed \(1\). This task's are speed"
        ):
            attempt()


@needs("mujoco")
def test_a_robot_that_a_tasks_code_names_is_kept_and_checked_too(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/own_robot")
    import my_robot

    monkeypatch.setattr(my_robot.Reach, "mjcf", Path(shutil.copy(my_robot.Reach.mjcf, "arm.xml")))
    agent = TQC(my_robot.Reach, overrides=small(*BRIEF)[1:], run_dir="run").learn()
    agent.save("alone.pt")
    before = evaluated("run")
    edit("<motor ", '<motor gear="0.1" ', "arm.xml")
    assert evaluated("run") == before
    with pytest.raises(InputError, match="gear of the actuator"):
        evaluated("alone.pt")


@needs("mujoco")
@pytest.mark.parametrize("how", ["left its folder", "config.yaml is damaged"])
def test_fine_tuning_reads_the_checkpoints_own_config(how):
    keys = [POSE, "task.kwargs.action_scale=0.2", "algo.gamma=0.9"]
    source = train("run", "task=Velocity", *robot(), *keys, *BRIEF)
    (source / "config.yaml").write_text("task: [")
    if how == "left its folder":
        source = shutil.copy(source / "checkpoints/latest.pt", "alone.pt")
    config = config_of(f"init_from={source}", "preset=cpu")
    assert config.task.kwargs == latest("run")["config"]["task"]["kwargs"]
    assert config.algo["gamma"] == 0.9


def test_a_sweep_over_sources_that_differ_is_refused():
    for name, gamma in (("a", 0.9), ("b", 0.8)):
        train(name, f"algo.gamma={gamma}", *BRIEF)
    with pytest.raises(InputError, match=r"differ in algo\.gamma"):
        config_of("init_from=a,b")


def test_a_student_is_fine_tuned_after_its_teachers_folder_has_gone():
    train("teacher", *BRIEF)
    train("student", "algo=distill", "algo.teacher=teacher", "checkpoint.keep_every_steps=64")
    shutil.rmtree("teacher")
    for number, source in enumerate(["student", *Path("student").glob("checkpoints/step_*64.pt")]):
        tuned = train(f"tuned{number}", "algo=distill", f"init_from={source}")
        assert latest(tuned)["engine"]["counters"]["policy_updates"] > 0
    assert number == 1


@needs("mujoco")
def test_a_key_that_the_runs_own_randomize_false_would_void_is_refused():
    run = train("run", "task=Velocity", *robot(), "task.randomize=false", *BRIEF)
    friction = "task.kwargs.terms.friction.range=0.3"
    for attempt in (
        lambda: evaluated(run, friction),
        lambda: Trainer(config_of("init_from=run", friction, *small(*BRIEF)[1:])),
    ):
        with pytest.raises(InputError, match=r"randomize=false.*friction"):
            attempt()
    assert evaluated(run, friction, "task.randomize=true")["mean_friction"] == pytest.approx(0.3)


@needs("mujoco")
def test_a_result_names_its_simulator_and_overrides_may_be_a_dict(run):
    from pql_hydra.storage.checkpoint import write_checkpoint

    content = latest(run)
    content["config"]["sim"]["name"] = "warp"
    write_checkpoint(run / "checkpoints/latest.pt", content)
    changes = {"task": {"kwargs": {"terms.friction.range": [0.3, 0.3]}}}
    result = evaluate_checkpoint(run, 2, device="cpu", max_episode_steps=2, overrides=changes)
    assert result["simulator"] == "MuJoCo" and result["mean_friction"] == pytest.approx(0.3)
