"""A user's class starts from the settings of the shipped algorithm that it derives from."""

from pathlib import Path

import pytest
from support.runs import config_of, differing, latest, small, train

from pql_hydra import PPO, SAC, TD3, TQC, AlgorithmSettings, InputError, get_algorithm_spec
from pql_hydra import train as train_command
from pql_hydra.config.composer import Composer
from pql_hydra.core.algorithm import Algorithm

MANAGED = {"sac": SAC, "td3": TD3, "tqc": TQC, "ppo": PPO}
Sac, Td3, Tqc, Ppo = (get_algorithm_spec(name).algorithm_class for name in MANAGED)
SAC_FILE_OF_0_1 = """
defaults:
  - optional /preset/algo/sac: ${preset}
name: sac
alpha: auto
initial_alpha: ${presets.algo.initial_alpha}
alpha_lr: ${presets.algo.alpha_lr}
target_entropy_per_action: ${presets.algo.target_entropy_per_action}
critic_head: scalar
num_atoms: 51
value_range: auto
"""


class SameSac(Sac):
    pass


class SameTd3(Td3):
    pass


class SameTqc(Tqc):
    pass


class SamePpo(Ppo):
    pass


class WithKeys(Sac):
    class Settings(Sac.Settings):
        bonus: float = 0.5
        initial_alpha: float = 1.0
        alpha: float = 0.25


class FromScratch(Algorithm):
    class Settings(AlgorithmSettings):
        bonus: float = 0.5
        alpha_lr: float = 0.5  # which TQC has too


def same(name):
    return f"{__name__}:Same{name.capitalize()}"


def option(text):
    Path("mine/algo").mkdir(parents=True, exist_ok=True)
    Path("mine/algo/mine.yaml").write_text(text)
    return "mine"


def unnamed(values):
    return {**values, "algo": {**values["algo"], "name": None, "target": None}}


@pytest.mark.parametrize("preset", ["cpu", "gpu"])
@pytest.mark.parametrize("name", MANAGED)
def test_a_subclass_that_changes_nothing_has_its_bases_config(name, preset):
    keys = ["task=Pendulum", f"preset={preset}"]
    mine, target = option(f"name: mine\ntarget: {same(name)}\n"), f"algo.target={same(name)}"
    usual = unnamed(config_of(*keys, f"algo={name}").model_dump())
    assert unnamed(config_of(*keys, "algo=mine", config_dir=mine).model_dump()) == usual
    assert unnamed(config_of(*keys, target).model_dump()) == usual
    assert unnamed(MANAGED[name](overrides=[*keys, target]).config) == usual


@pytest.mark.parametrize("name", MANAGED)
def test_and_its_bases_weights_also_from_its_saved_config(name):
    mine = option(f"name: mine\ntarget: {same(name)}\n")
    keys = [key for key in small(f"algo={name}", "max_steps=96") if key != f"algo={name}"]
    train_command.main([f"--config-dir={mine}", *keys, "algo=mine", "hydra.run.dir=own"])
    train_command.main(["--config=own/config.yaml", "hydra.run.dir=again"])
    usual = latest(train("usual", f"algo={name}", "max_steps=96"))["agent"]
    assert not differing(usual, latest("own")["agent"])
    assert not differing(usual, latest("again")["agent"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ddpg", f"defaults: [ddpg]\nname: mine\ntarget: {same('td3')}"),
        ("tqc", f"defaults: [sac]\nname: mine\ntarget: {same('tqc')}"),
        ("sac", f"{SAC_FILE_OF_0_1}target: {same('sac')}"),
        ("sac", SAC_FILE_OF_0_1),
        ("ppo", "name: ppo"),
    ],
    ids=["on its base's variant", "on its base's base", "a copy", "with no class", "by name"],
)
def test_its_file_may_build_on_a_shipped_one(name, text):
    keys = ["task=Pendulum", "preset=gpu"]
    own = config_of(*keys, "algo=mine", config_dir=option(text))
    assert unnamed(own.model_dump()) == unnamed(config_of(*keys, f"algo={name}").model_dump())


def test_overrides_win_over_its_file_then_its_declared_defaults_then_the_presets():
    mine = option(f"name: mine\ntarget: {__name__}:WithKeys\nalpha: 0.125\ntau: 0.5\n")
    algo = config_of("task=Pendulum", "algo=mine", "algo.tau=0.25", config_dir=mine).algo
    usual = config_of("task=Pendulum", "algo=sac").algo
    assert [algo[key] for key in ("tau", "alpha", "initial_alpha")] == [0.25, 0.125, 1]
    assert algo["alpha_lr"] == usual["alpha_lr"]


@pytest.mark.parametrize("cls", ["WithKeys", "FromScratch"])
def test_its_own_keys_need_no_plus(cls):
    keys = {"algo.target": f"{__name__}:{cls}", "algo.bonus": 2}
    assert SAC("Pendulum", overrides=keys).config["algo"]["bonus"] == 2
    target = f"algo.target={__name__}:{cls}"
    assert config_of("task=Pendulum", "algo.bonus=2", target).algo["bonus"] == 2
    assert config_of("task=Pendulum", "+algo.bonus=2", target).algo["bonus"] == 2
    with pytest.raises(InputError, match=r"Unknown key algo\.bonsu\. Did you mean bonus"):
        config_of("task=Pendulum", "algo.bonsu=2", target)


def test_a_class_from_scratch_gets_the_shared_keys_and_keeps_its_own_defaults():
    mine = option(f"name: mine\ntarget: {__name__}:FromScratch\n")
    algo = config_of("task=Pendulum", "preset=gpu", "algo=mine", config_dir=mine).algo
    assert (algo["engine"], algo["batch_size"], algo["alpha_lr"]) == ("off_policy", 8192, 0.5)


def test_a_class_of_another_family_is_refused():
    with pytest.raises(InputError, match="derives from sac, so it does not suit algo=ppo"):
        config_of("task=Pendulum", "algo=ppo", f"algo.target={same('sac')}")


def test_a_class_that_only_the_jobs_can_import_must_name_its_base():
    mine = option("name: mine\ntarget: only_on_the_cluster:Mine\n")
    with pytest.raises(InputError, match="PYTHONPATH"):
        Composer(mine).request(["algo=mine"])
    option("defaults: [sac]\nname: mine\ntarget: only_on_the_cluster:Mine\n")
    assert Composer(mine).request(["algo=mine", "preset=cpu"]).values["algo"]["alpha_lr"] == 5e-3


def test_a_subclass_keeps_bfloat16_and_capture_until_it_brings_its_own_code(monkeypatch):
    """Only the choices are checked: nothing is compiled or captured."""
    from support.runs import trainer_of
    from torch import nn

    from pql_hydra.algorithms.sac import SACAlgorithm
    from pql_hydra.envs.task_env import TaskEnv
    from pql_hydra.imports import target_of

    class Same(SACAlgorithm):
        pass

    class Explores(SACAlgorithm):
        def explore(self, obs, noise):
            return noise[:, :1].tanh()

    class Wider(SACAlgorithm):
        def __init__(self, model, settings):
            super().__init__(model, settings)
            self.extra = nn.Linear(1, 1)

    class Promises(Wider):
        supports_capture = supports_bfloat16 = True

    def capturable(env, *arguments):
        build(env, *arguments)
        env.capturable_with = [env.task.generator]

    build = TaskEnv.__init__
    monkeypatch.setattr(TaskEnv, "__init__", capturable)
    monkeypatch.setattr("pql_hydra.training.fast_paths.has_bfloat16", lambda device: True)
    monkeypatch.setattr("pql_hydra.training.fast_paths.can_compile", lambda device: True)
    found, told = [], []
    for cls in (Same, Explores, Wider, Promises):
        trainer = trainer_of("algo=sac", f"algo.target={target_of(cls)}", "compile=true")
        bfloat16 = trainer.engine.learners["value_learner"].mixed_precision
        found.append((bfloat16, bool(trainer.env.capturable_with)))
        assert trainer.describe()["algorithm"].startswith(target_of(cls))
        lines = [trainer.describe().get(key, "") for key in ("no bfloat16", "actor not captured")]
        told.append([line.partition(" is your own")[0] for line in lines])
    assert found == [(True, True), (True, False), (False, False), (True, True)]
    assert told == [["", ""], ["", "Explores.explore"], ["extra (Linear)"] * 2, ["", ""]]
