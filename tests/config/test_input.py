"""Input as people type it."""

import logging
from pathlib import Path

import pytest
import torch
from support.runs import (
    ROOT,
    command,
    config_of,
    differing,
    latest,
    needs,
    small,
    train,
    trainer_of,
)
from support.toys import toy

from pql_hydra import InputError
from pql_hydra import train as train_command
from pql_hydra.config.composer import CFG_DIR, Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Config
from pql_hydra.config.yaml_file import check_references, read_saved_config, read_yaml
from pql_hydra.errors.hints import OTHER_NAMES
from pql_hydra.runtime.schedule import with_counts
from pql_hydra.settings import flatten

CLEAN = """# Réglages — 設定
algo: sac
task: Pendulum
num_envs: 8
algo.actor_lr: 0.0003
eval:
  episodes: 4
"""


def from_file(content, *typed):
    path = Path("mes réglages.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    composer = Composer()
    return resolve(composer.request(composer.overrides(typed, read_yaml(path))).values)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("algo=TQC", "algo=tqc"),
        ("algo.name=sac", "algo=sac"),
        ("task=cartpole", "task=Cartpole"),
        ("max_steps=1e6", "max_steps=1000000"),
        ("max_steps=5_000_000", "max_steps=5000000"),
        ("num_envs='16'", "num_envs=16"),
        ("device=CPU", "device=cpu"),
        ("compile=False", "compile=false"),
        ("algo.actor_hidden=[64, 32]", "algo.actor_hidden=[64,32]"),
    ],
)
def test_other_spellings_give_the_clean_config(typed, clean):
    assert config_of(*small(typed)) == config_of(*small(clean))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["num_env=8"], "Did you mean num_envs"),
        (["gamma=0.9"], "Did you mean algo.gamma"),
        (["algo=tcq"], "Did you mean tqc"),
        (["task=Antt"], "Did you mean Ant"),
        (["task=Hopper-v5"], "task=gym task.id="),
        (["algo=sac", "algo.num_quantiles=5"], "Unknown key algo.num_quantiles"),
        (["+eval.epsiodes=3"], "Did you mean episodes"),
        (["seed=${num_envs}", "num_envs=${seed}"], "in no circle"),
        (["num_envs"], "KEY=VALUE"),
        (["num_envs=0"], "num_envs=0: must be a whole number from 1 to 1,048,576"),
        (["num_envs=4.5"], "num_envs=4.5: must be a whole number"),
        (["num_envs=true"], "num_envs=True: must be a whole number"),
        (["num_envs=1e9"], "1,048,576"),
        (["num_envs=4,096"], "add -m"),
        (["algo.batch_size=1e8"], "algo.batch_size=.*1,048,576"),
        (["algo.gamma=1.5"], "algo.gamma=1.5: must be a number at least 0 and at most 1"),
        (["algo.actor_lr=nan"], "algo.actor_lr=nan"),
        (["algo.alpha=fast"], "algo.alpha='fast': .*or auto"),
        (["algo.actor_hidden=[0]"], "algo.actor_hidden.0=0: .*from 1 to 16,384"),
        (["algo.actor_hidden=[64,"], "brackets"),
        (["algo.top_quantiles_to_drop_per_net=25"], "drops every quantile"),
        (["algo.n_step=13"], "replay_capacity=100: .*at least 104"),
        (["topology.sync_interval=0"], "topology.sync_interval=0"),
        (["topology.replay_capacity=1e10"], "replay_capacity=10000000000 needs .* would fit"),
        (["topology=multi_gpu"], "needs a CUDA device"),
        (["device=tpu"], "auto, cpu, cuda"),
        (["device=cuda:99"], "device=cuda:99: .*Allowed here: cpu"),
        (["sim=isaacgym"], "cannot run task=Pendulum"),
        (["task=gym", "sim=mujoco"], "cannot run task=gym. Allowed: auto, gym"),
        (["task=gym"], "needs task.id"),
        (["task.target=no_such_package:Task"], "PYTHONPATH"),
        (["task.kwargs.mass=2"], "does not suit Pendulum"),
        (["task.action_low=[1,2]"], "task.action_low=.*one number"),
        (["hydra/launcher=slots"], "add -m"),
        (toy("Unbounded"), "not finite.*task.action_low"),
        pytest.param(
            ["task=gym", "task.id=CartPole-v1"], "CartPole-v1.*Discrete", marks=needs("gymnasium")
        ),
        pytest.param(
            ["task=gym", "task.id=Pendulm-v1"], "Did you mean.*Pendulum", marks=needs("gymnasium")
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(keys, message):
    with pytest.raises(InputError, match=message):
        train_command.main(small(*keys))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ("algo.learning_rate=1e-3", "Did you mean algo.actor_lr or algo.critic_lr?"),
        ("+algo.learning_rate=1e-3", "Did you mean algo.actor_lr or algo.critic_lr?"),
        ("algo.buffer_size=9", "Did you mean topology.replay_capacity?"),
        ("total_timesteps=9", "Did you mean max_steps? It counts the transitions"),
        ("algo.n_steps=9", "Did you mean algo.n_step?"),
        ("algo=ppo algo.n_steps=9", "Did you mean algo.horizon?"),
        ("algo=ppo algo.batch_size=9", "Did you mean algo.minibatches? It is their number"),
        ("algo=ppo agent.algorithm.desired_kl=1", "Did you mean algo.target_kl?"),
        ("algo=ppo algo.num_critics=3", "algo=ppo has no num_critics."),
        ("algo=ppo topology.sync_interval=1", "does not apply to algo=ppo, which has no replay."),
        ("algo.n_epochs=9", "Here that is algo.epochs, which another algorithm has."),
        ("task.env.numEnvs=9", "Did you mean num_envs?"),
        ("algo.gama=0.9", "Did you mean algo.gamma?"),
        ("headless=True", "Training opens no window."),
        ("checkpoint=runs/a.pth", "resume=RUN continues a run"),
        ("zzz=1", "--help lists the keys."),
        ("+algo.zzz=1", "The nearest of"),
        ("task=Isaac-Reach-Franka-v0", "use task=isaaclab task.id=Isaac-Reach-Franka-v0."),
        ("task=Mjlab-Velocity-Flat-Unitree-Go1", "use task=mjlab task.id=Mjlab-Velocity"),
        ("task=AnymalTerrain", "use task=isaacgym task.id=AnymalTerrain."),
        ("task=anymal_c_flat", "use task=Velocity task.kwargs.model=FILE."),
    ],
)
def test_another_librarys_name_gets_ours_in_a_short_message(keys, hint):
    with pytest.raises(InputError) as refusal:
        config_of("task=Pendulum", "preset=cpu", *keys.split())
    assert hint in str(refusal.value) and len(str(refusal.value)) < 200


def test_every_hint_offers_a_key_that_exists():
    keys = {"logger", "hydra.run.dir", "task.kwargs"}
    for algo in ("tqc", "td3", "ppo"):
        keys |= dict(flatten(Composer().request([f"algo={algo}", "preset=cpu"]).values)).keys()
    assert set(OTHER_NAMES) <= keys


@pytest.mark.parametrize("step", [1, -1])
def test_references_chain_32_deep_in_either_order(step):
    def chain(length):
        links = [(f"a{i}", f"${{task.kwargs.a{i + 1}}}") for i in range(length)]
        return {"task": {"kwargs": dict([*links, (f"a{length}", 1)][::step])}}

    check_references(chain(32))
    with pytest.raises(InputError, match="may chain 32 deep"):
        check_references(chain(33))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
@pytest.mark.parametrize("key", ["num_envs=0", "device=cuda"])
def test_the_command_gives_status_two_and_no_traceback(key):
    out, err = command("train", key, status=2)
    assert not out and err.startswith(f"error: {key}") and len(err.splitlines()) == 1


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("0.0003", '"3e-4"').replace(": 8", ": '8'"),
        CLEAN.replace("algo: sac", "algo: {name: SAC}").rstrip(),
    ],
)
def test_files_as_editors_save_them(content):
    assert from_file(content) == from_file(CLEAN)
    assert from_file(content).algo["actor_lr"] == 3e-4


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# réglages\nalgo: sac".encode("cp1252"), "not UTF-8"),
        ("eval:\n\tepisodes: 4", "not tabs"),
        ("algo:\N{NO-BREAK SPACE}sac", "no-break spaces"),
        ("seed: 1\nseed: 2", "duplicate key seed"),
        ("algo: {gamma: 0.9}\nalgo.gamma: 0.8", "algo.gamma twice"),
        ("algo=sac", "key: value"),
        ("", "key: value"),
        ("num_env: 8", "Did you mean num_envs"),
        ("seed: !!python/object/apply:os.mkdir [x]", "not a valid YAML"),
        pytest.param("#" * 300_000, "256 KiB", id="large"),
        pytest.param("a: " + "[" * 5000, "nest 16 deep", id="deep"),
        pytest.param(BOMB, "5,000 keys", id="aliases"),
        ("a: &a [*a]", "too complex"),
    ],
)
def test_a_bad_file_gets_a_message_naming_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        from_file(content)


def test_the_command_line_wins_over_the_file():
    config = from_file(CLEAN, "algo=td3", "num_envs=16")
    assert (config.algo["name"], config.num_envs, config.algo["actor_lr"]) == ("td3", 16, 3e-4)


def test_a_saved_config_repeats_the_run_from_a_path_with_spaces_and_accents():
    text = r"50% of \${HOME}, it's <b>"
    first = train("mon dossier é/run (1)", "algo=td3", "seed=3", f'logger.tags=["{text}"]')
    train_command.main(["--config", str(first / "config.yaml"), "hydra.run.dir=again"])
    assert not differing(latest(first)["agent"], latest("again")["agent"])
    for folder in (first, Path("again")):
        assert read_saved_config(folder / "config.yaml")["logger"]["tags"] == [
            "50% of ${HOME}, it's <b>"
        ]


def test_one_budget_lifts_the_others_default():
    def budgets(*keys):
        config = config_of("task=Pendulum", *keys)
        return config.max_steps, config.max_seconds

    assert budgets() == (None, 30)
    assert budgets("max_steps=100") == (100, None)
    assert budgets("max_steps=100", "max_seconds=5") == (100, 5)


def test_the_user_wins_over_the_task_which_wins_over_the_preset():
    cpu, gpu = (
        config_of("task=Pendulum", "algo.tau=0.5", f"preset={name}") for name in ("cpu", "gpu")
    )
    assert cpu.algo["tau"] == gpu.algo["tau"] == 0.5
    assert (cpu.max_seconds, gpu.max_seconds, gpu.algo["batch_size"]) == (30, 30, 8192)


@pytest.mark.parametrize("task", sorted(path.stem for path in (CFG_DIR / "task").iterdir()))
@pytest.mark.parametrize("preset", ["cpu", "gpu"])
def test_every_task_is_complete_under_every_preset(task, preset):
    values = Composer().request([f"task={task}", f"preset={preset}"]).values
    assert "preset" not in dict(flatten(values)).values()
    config = Config.parse(with_counts(values))
    config.topology.check(config.num_envs, config.algo["n_step"])


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    for algo in ("tqc", "td3"):
        for key, _ in flatten(Composer().request([f"algo={algo}"]).values):
            if not key.endswith(".name"):
                assert f"`{key}`" in manual


def test_huge_bounds_warn_and_given_bounds_replace_the_tasks(caplog):
    with caplog.at_level(logging.WARNING):
        trainer = trainer_of(*toy("Unbounded"), "task.action_low=-100", "task.action_high=[100]")
    assert "huge" in caplog.text and trainer.agent.spec.action_high == (100,)


def test_the_replay_estimate_is_within_a_tenth_of_the_allocation():
    trainer = trainer_of("topology.replay_capacity=100000")
    (ring,) = trainer.engine.rings.values()
    megabytes = float(trainer.describe()["replay"].split()[-2])
    assert megabytes * 1e6 == pytest.approx(ring.rows.untyped_storage().nbytes(), rel=0.1)


def test_a_misshapen_reward_is_named_rather_than_broadcast():
    with pytest.raises(InputError, match=r"reward has shape \[8, 2\]"):
        train("run", *toy("Misshapen"))
