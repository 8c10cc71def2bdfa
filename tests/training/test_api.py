import dataclasses
import json
import threading
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from support.runs import (
    ROOT,
    command,
    differing,
    latest,
    needs,
    program,
    python,
    rows,
    small,
    train,
)

from pql_hydra import (
    SAC,
    TD3,
    TQC,
    InputError,
    SACAlgorithm,
    evaluate_checkpoint,
    make_env,
    train_sac,
    train_td3,
    train_tqc,
)
from pql_hydra import train as train_command

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("function", "cls"), [(train_sac, SAC), (train_td3, TD3), (train_tqc, TQC)]
)
def test_the_api_gives_the_command_lines_weights_and_loads_what_it_saves(function, cls):
    agent = function(seed=2, overrides=small())
    same = train("run", f"algo={cls.__name__}", "seed=2")
    assert not differing(latest(same)["agent"], agent.agent.state_dict())
    agent.save("agent.pt")
    obs = np.random.default_rng(0).normal(size=(5, 3))
    assert (cls.load("agent.pt").predict(obs) == agent.predict(obs)).all()
    assert evaluate_checkpoint("agent.pt", episodes=3) == evaluate_checkpoint(same, episodes=3)


def test_learning_twice_or_after_loading_equals_learning_once():
    keys = small("checkpoint.replay=true")
    once = TQC(overrides=keys).learn(max_steps=320)
    twice = TQC(overrides=keys).learn()
    twice.save("half.pt")
    for agent in (twice.learn(max_steps=160), TQC.load("half.pt").learn(max_steps=160)):
        assert agent.summary["env_steps"] == 320
        assert not differing(once.agent.state_dict(), agent.agent.state_dict())


@needs("gymnasium")
@pytest.mark.parametrize("looked_at_first", [False, True])
def test_a_budget_given_to_learn_gives_the_command_lines_run(looked_at_first):
    keys = [key for key in small("task=gym", "task.id=Pendulum-v1") if "_per_tick" not in key]
    train_command.main([*keys, "algo=sac", "hydra.run.dir=run"])
    managed = SAC(overrides=[key for key in keys if key != "max_steps=160"])
    held = managed.agent if looked_at_first else None
    managed.learn(max_steps=160)
    assert managed.config == latest(managed.run_dir)["config"] == latest("run")["config"]
    assert not differing(latest("run")["agent"], (held or managed.agent).state_dict())


@needs("gymnasium")
def test_a_budget_given_to_learn_keeps_the_weights_that_the_user_set():
    keys = small("task=gym", "task.id=Pendulum-v1", "max_steps=null")
    agent = SAC(overrides=keys)
    agent.agent.algorithm.log_alpha.data.fill_(3.0)
    assert agent.learn(160).agent.algorithm.log_alpha.item() == pytest.approx(3.0, abs=0.1)


def test_weights_set_by_the_user_are_the_ones_trained():
    agent = SAC(overrides=small())
    agent.agent.algorithm.log_alpha.data.fill_(3.0)
    assert agent.learn().agent.algorithm.log_alpha.item() == pytest.approx(3.0, abs=0.1)


def test_mistakes_raise_input_error():
    checkpoint = train("run", "algo=sac") / "checkpoints" / "latest.pt"
    for call, message in [
        (lambda: TQC.load("run"), "algo=sac does not suit TQC"),
        (lambda: TQC(task="Pendulum", num_env=3), "Did you mean num_envs"),
        (lambda: TQC(overrides=small()).learn(max_steps=-1), "max_steps=-1"),
        (lambda: TQC(overrides=small()).learn(total_timesteps=9), "Did you mean max_steps"),
        (lambda: SAC(overrides=small(), run_dir="run").learn(), "already holds a run"),
        (lambda: TQC(**{"task.id": "HalfCheetah-v5"}), "Add task=gym"),
        (lambda: TQC(overrides=small("task.info_keys=[x]")), "task=gym only"),
        (lambda: SAC.load("run").predict({"x": 1}), "Flatten a dict"),
        (
            lambda: SAC(overrides=small("algo.layer_norm=false")).agent.restore(checkpoint),
            "algo.layer_norm=True",
        ),
        (lambda: evaluate_checkpoint("run", episodes=0), "episodes=0"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_it_works_inside_another_hydra_app_and_off_the_main_thread(tmp_path):
    (tmp_path / "theirs.yaml").write_text("task: their own")
    agents = []
    with initialize_config_dir(str(tmp_path), version_base=None):
        thread = threading.Thread(target=lambda: agents.append(train_tqc(overrides=small())))
        thread.start()
        thread.join()
        assert compose("theirs").task == "their own"
    assert agents[0].summary["status"] == "finished"


def test_another_apps_schema_called_config_is_not_applied_to_ours(monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store("config", dataclasses.make_dataclass("Theirs", [("size", int, 1)]))
    Path("mine/logger").mkdir(parents=True)
    Path("mine/logger/quiet.yaml").write_text("name: none")  # so that nothing is cached
    assert TQC(overrides=small("logger=quiet"), config_dir="mine").config["seed"] == 0


def test_the_reference_example_and_its_config_file_learn_the_same_policy():
    quick = ["compile=false", "threads=1", "topology=serial", "algo.batch_size=64"]
    quick += ["algo.actor_hidden=[64,64]", "algo.critic_hidden=[64,64]", "algo.num_quantiles=5"]
    out = program(EXAMPLES / "tqc_pendulum_reference.py", "hydra.run.dir=script", *quick)
    config = EXAMPLES / "tqc_pendulum_reference.yaml"
    train_command.main(["--config", str(config), "hydra.run.dir=file", *quick])
    assert "return_mean" in out
    assert not differing(latest("script")["agent"], latest("file")["agent"])
    result = json.loads(command("evaluate", "checkpoint=file", "episodes=64")[0].splitlines()[-1])
    assert result["episodes"] == 64 and result["return_mean"] > -200 and result["return_std"] > 0


@needs("mujoco")
def test_the_own_robot_example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "own_robot")
    folder = f"--config-dir={EXAMPLES / 'own_robot' / 'cfg'}"
    train_command.main(
        [
            folder,
            *small("task=reach", "task.kwargs.tolerance=9", "max_steps=1600"),
            "hydra.run.dir=run",
        ]
    )
    assert rows("run")[-1]["eval/final_success"] == rows("run")[-1]["task/success"] == 1
    assert TQC.load("run").agent.spec.action_low == (-2, -1)
    train_command.main(["--config=run/config.yaml", "hydra.run.dir=again"])  # with no --config-dir
    assert not differing(latest("run")["agent"], latest("again")["agent"])
    out, _ = command("doctor", folder, "task=Reach", "num_envs=4")
    assert (
        "8 observations (+2 privileged)" in out
        and "[-2, 2] [-1, 1.5]" in out
        and "steps a second" in out
    )


def test_doctor_reports_the_machine_and_a_broken_task(capsys):
    from pql_hydra import doctor

    assert doctor.main([]) == 0
    assert "weight sync   ok" in capsys.readouterr().out
    assert doctor.main(["task=Pendulum", "num_envs=4", "task.value_limit=1"]) == 1
    assert "task.value_limit=1" in capsys.readouterr().out


def test_a_built_wheel_holds_the_configs_and_runs_outside_the_checkout(tmp_path):
    import shutil

    for name in ("pql_hydra", "cfg", "launchers"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    python(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target=site",
        "./source",
    )
    assert [path.name for path in Path("site").iterdir() if "dist-info" not in path.name] == [
        "pql_hydra"
    ]
    for pattern, folder in (
        ("*.yaml", "cfg"),
        ("*.sh", "launchers"),
        ("*.py", "pql_hydra"),
        ("*.xml", "pql_hydra"),
    ):
        for path in (ROOT / folder).rglob(pattern):
            assert (
                Path("site" if folder == "pql_hydra" else "site/pql_hydra") / path.relative_to(ROOT)
            ).exists()
    code = (
        "from pql_hydra.config.composer import CFG_DIR; from pql_hydra import train; print(CFG_DIR)"
    )
    out = python("-c", f"{code}; train.main({small()})", PYTHONPATH=str(tmp_path / "site"))
    assert out.startswith(str(tmp_path / "site")) and "Finished" in out


@needs("gymnasium")
def test_a_factory_is_a_task_and_another_process_must_give_it_again():
    import gymnasium

    def short():
        return gymnasium.make("Pendulum-v1", max_episode_steps=7)

    keys = [key for key in small() if not key.startswith("task=")]
    agent = TQC(short, overrides=keys, run_dir="run").learn()
    assert rows("run")[-1]["eval/length_mean"] == 7
    assert make_env(short, 2).max_episode_steps == 7
    assert make_env(lambda: gymnasium.make("Pendulum-v1"), 2).max_episode_steps == 200

    del gymnasium.registry[agent.config["task"]["id"]]
    with pytest.raises(InputError, match="task=THE_FUNCTION"):
        TQC.load("run").learn(16)
    TQC.load("run", task=lambda: short(), run_dir="more").learn(16)
    assert rows("more")[-1]["env_steps"] > 160
    with pytest.raises(InputError, match=r"one gymnasium\.Env, not a int"):
        make_env(lambda: 3, 2)
    with pytest.raises(InputError, match=r"missing a required argument: 'rank'"):
        make_env(lambda rank: short(), 2)
    with pytest.raises(InputError, match="only a function"):
        TQC.load("run", task="Pendulum-v1")


def test_an_algorithm_is_given_as_its_class():
    class Mine(SACAlgorithm):
        pass

    agent = TQC(algo=Mine, overrides=small(), run_dir="run").learn()
    assert type(agent.agent.algorithm) is Mine and "num_quantiles" not in agent.config["algo"]
