import os
import shutil
from pathlib import Path

import pytest
import torch
from support.runs import ROOT, command, differing, latest, rows, small, summary
from support.toys import toy

from pql_hydra import InputError, Step, doctor, evaluate_checkpoint, make_env, train

EXAMPLE = ROOT / "examples" / "own_simulator"
SWING = [f"--config-dir={EXAMPLE / 'cfg'}", "sim=swing"]
DEMANDING = """
import os
from pql_hydra import Backend

class Demanding(Backend):
    requires = {"wants_to_be_first": "Ask its makers."}
    import_first = ("wants_to_be_first",)
    one_per_process = True

    def make(self, num_envs, device):
        from my_simulator import Pendulums

        open(f"made-in-{os.getpid()}", "x").close()
        return Pendulums(num_envs, 10.0)
"""


@pytest.fixture(autouse=True)
def example_is_installed(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


def test_the_example_trains_resumes_exactly_and_evaluates():
    keys = [*SWING, "checkpoint.replay=true", "sim.gravity=9"]
    train.main([*small("max_steps=480"), *keys, "hydra.run.dir=whole"])
    train.main([*small("max_steps=240"), *keys, "hydra.run.dir=halves"])
    train.main(["resume=halves", "max_steps=480"])  # with no --config-dir
    assert not differing(latest("whole")["agent"], latest("halves")["agent"])
    assert latest("whole")["config"]["sim"]["gravity"] == 9 and "task/height" in rows("whole")[-1]
    assert evaluate_checkpoint("halves", episodes=3)["length_mean"] == 200
    train.main(["--config=whole/config.yaml", "hydra.run.dir=again"])
    assert summary("again")["eval_return"] == summary("whole")["eval_return"]
    assert doctor.main([*SWING, "task=Pendulum", "num_envs=4"]) == 0


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("sim.gravity=heavy", "sim.gravity='heavy'"),
        ("sim.gravty=1", "Did you mean sim.gravity"),
        ("sim.target=my_simulator:Pendulums", "no Backend class"),
    ],
)
def test_a_backends_keys_are_checked(key, message):
    with pytest.raises(InputError, match=message):
        train.main([*small(), *SWING, key])


def test_a_backend_says_what_it_needs(monkeypatch, new_interpreters):
    Path("demanding.py").write_text(DEMANDING)
    monkeypatch.syspath_prepend(os.getcwd())
    keys = small("sim.target=demanding:Demanding", "hydra.run.dir=run")
    with pytest.raises(InputError, match=r"needs wants_to_be_first\. Ask its makers"):
        train.main(keys)
    Path("wants_to_be_first.py").write_text("import sys; assert 'torch' not in sys.modules")
    shutil.rmtree("__pycache__", ignore_errors=True)
    command("train", *keys)
    assert len(list(Path().glob("made-in-*"))) == 2  # training's process, and evaluation's


def test_make_env_gives_seeded_worlds_for_a_loop_of_ones_own():
    env = make_env("Pendulum", 5, seed=3, overrides=["device=cpu"])
    step = env.step(torch.zeros(5, env.spec.action_dim))
    assert isinstance(step, Step) and (env.num_envs, env.max_episode_steps) == (5, 200)
    env.reset(3)
    assert torch.equal(env.step(torch.zeros(5, 1)).obs, step.obs)
    env.close()
    with pytest.raises(InputError, match="Did you mean Pendulum"):
        make_env("Pendulm", 5)


def test_named_observations_are_laid_out_in_order_with_privileged_ones_last():
    env = make_env("Pendulum", 2, overrides=toy("Named", "device=cpu"))
    assert env.spec.groups == {
        "policy": {"joints": slice(0, 2), "height": slice(2, 3)},
        "privileged": {"mass": slice(3, 4)},
    }
    assert env.reset(0)[0].tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_task_that_may_draw_noise_is_observed_as_often_on_every_device(device):
    from support.toys import Named

    from pql_hydra.envs.task_env import TaskEnv

    task = Named(2, torch.device("cpu"))
    env = TaskEnv(task, 1e4)
    task.looks, env.device = 0, torch.device(device)  # which chooses the path of a GPU
    env.step(torch.zeros(2, 1))
    assert task.looks == 2
