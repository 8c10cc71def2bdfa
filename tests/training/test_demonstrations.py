"""`evaluate record=`, `record_episodes` and `algo.demos`."""

import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import (
    ALGOS,
    differing,
    latest,
    needs,
    resume,
    train,
    trained_weights,
    trainer_of,
)
from support.toys import toy

from pql_hydra import TQC, InputError, Step, evaluate, make_env, record_episodes
from pql_hydra import train as train_command
from pql_hydra.buffers.ring import pack
from pql_hydra.buffers.windows import NStepWindows
from pql_hydra.core.parts import POLICY, VALUE
from pql_hydra.storage.episodes import read_episodes

COUNTER = toy("Counter")
DEMOS = [*COUNTER, "algo.demos=demos.npz"]


@pytest.fixture
def recorded():
    """Counter's episodes, of which some terminate and some time out."""

    def policy(obs):
        return torch.stack([obs[:, 2] - 0.5, 0.5 + obs[:, 0] / 32], 1)  # the first passes 3

    record_episodes(policy, make_env("Pendulum", 7, overrides=COUNTER), "demos.npz")
    with np.load("demos.npz") as file:
        return dict(file)


def test_evaluate_records_the_episodes_that_it_scores(capsys):
    run = train("run", *COUNTER)
    evaluate.main([f"checkpoint={run}", "episodes=5", "record=new/episodes.npz"])
    episodes, agent = read_episodes(Path("new/episodes.npz")), TQC.load(run)
    assert episodes.ends.sum() == 5 and episodes.terminated.any() and episodes.truncated.any()
    np.testing.assert_allclose(episodes.action, agent.predict(episodes.obs), atol=1e-6)
    assert f'"return_mean": {episodes.reward.sum() / 5:.2f}'[:-1] in capsys.readouterr().out
    with pytest.raises(InputError, match=r"ends in \.npz"):
        evaluate.main([f"checkpoint={run}", "record=episodes.pkl"])


def test_an_episode_that_explodes_is_not_recorded():
    env = make_env("Pendulum", 2, overrides=[*toy("Scripted"), "task.kwargs.explode=[3,0]"])
    record_episodes(lambda obs: obs[:, :1], env, "demos.npz")
    assert read_episodes(Path("demos.npz")).ends.tolist() == [False] * 9 + [True]


def test_its_rows_are_those_of_the_runs_own_windows_at_its_present_discount(recorded):
    keys = ["algo.horizon_growth_updates=9", "algo.batch_size=2000", "algo.demo_share=0.5"]
    trainer = trainer_of(*DEMOS, *keys)
    trained_weights(trainer, 7)
    gamma, batches = float(trainer.engine.staged.windows.gamma), trainer.engine.batches[VALUE]
    assert 0.981 < gamma < 0.989
    windows, expected = NStepWindows(trainer.spec, 1, 3, gamma, torch.device("cpu")), []
    for index in [*range(len(recorded["obs"])), 0, 1]:
        row = {name: torch.tensor(x[[index]]) for name, x in recorded.items() if name != "task"}
        yes, flags = torch.tensor([True]), (row["terminated"], row["truncated"])
        step = Step(row["next_obs"], row["next_obs"], row["reward"], *flags, yes, ~yes, {})
        action = (row["action"] - torch.tensor([1, 0.625])) / torch.tensor([2, 0.125])
        batch, valid = windows.push(row["obs"], action, step)
        expected.append(pack(batch)[valid])
    found = pack(batches.unpack())[1000:].unique(dim=0)
    torch.testing.assert_close(found, torch.cat(expected).unique(dim=0))


def test_the_normaliser_and_the_reward_scale_describe_the_mixed_batches(recorded):
    for name in ("obs", "next_obs"):
        recorded[name][:, 1] = 1000
    recorded["reward"][:] = 400
    np.savez("demos.npz", **recorded)
    trainer = trainer_of(*DEMOS, "algo.demo_share=0.25")
    trained_weights(trainer, 4)
    assert float(trainer.agent.normalizer.shift[1]) == pytest.approx(250, abs=3)
    assert float(trainer.engine.reward_scale.factor) == pytest.approx(0.1 / 200, rel=0.01)


def test_the_policy_copies_only_demonstrated_actions_that_the_critics_prefer(recorded):
    trainer = trainer_of(*DEMOS, "algo.imitation=3", "algo.batch_size=64")
    trained_weights(trainer, 6)
    learner = trainer.engine.learners[POLICY]
    batch, model = learner.batches.normalize(learner.batches.unpack()), learner.algorithm.model
    # Critics that like a large first action.
    model.critic.forward = lambda obs, action: action[None, :, :1]
    own, shown = model.policy(batch.obs[48:]), batch.action[48:]
    is_better = shown[:, 0] > own[:, 0]
    assert 0 < is_better.sum() < 16
    expected = (own - shown)[is_better].square().mean(1).sum() / 16
    loss, metrics = learner.loss()
    torch.testing.assert_close(metrics["policy/imitation_loss"], expected)
    plain = learner.algorithm.policy_loss(batch, *learner._loss_draws)[0]
    torch.testing.assert_close(loss, plain + 3 * expected)
    assert "policy/imitation_loss" not in trainer.engine.learners[VALUE].loss()[1]


def test_by_default_only_demonstrations_of_a_sparse_reward_are_imitated(recorded):
    def is_imitated(reward):
        np.savez("demos.npz", **{**recorded, "reward": reward.astype(np.float32)})
        trainer = trainer_of(*DEMOS)
        is_said = "imitated" in trainer.describe()["demonstrations"]
        assert is_said == (trainer.engine.batches[POLICY].imitation is not None)
        return is_said

    once = np.arange(len(recorded["reward"])) == 3
    assert is_imitated(once) and is_imitated(once - 1)
    assert not is_imitated(recorded["reward"]) and not is_imitated(0 * once)


@pytest.mark.parametrize("algo", ALGOS)
def test_a_resume_is_exact_without_the_original(algo, recorded):
    keys = [*DEMOS, f"algo={algo}", "checkpoint.replay=true"]
    whole = latest(train("whole", *keys, "topology=serial"))["agent"]
    assert differing(whole, latest(train("without", *keys, "algo.demos=null"))["agent"])
    train("halves", *keys, "max_steps=88")
    Path("demos.npz").unlink()
    shutil.move("halves", "moved")
    assert not differing(whole, latest(resume("moved", "max_steps=160"))["agent"])


def test_a_damaged_copy_gives_way_only_to_an_unchanged_original(recorded):
    run = train("run", *DEMOS, "max_steps=40")
    TQC.load(run, run_dir="more").learn(16)
    assert read_episodes(Path("more/demos.npz")).digest() == latest(run)["demos_digest"]
    Path("run/demos.npz").write_bytes(b"PK")
    resume(run, "max_steps=48")
    assert read_episodes(run / "demos.npz").digest() == latest(run)["demos_digest"]
    Path("run/demos.npz").unlink()
    np.savez("demos.npz", **{**recorded, "reward": recorded["reward"] + 1})
    with pytest.raises(InputError, match=r"needed to go on.*has changed"):
        resume(run, "max_steps=56")


def test_another_file_of_that_name_in_a_new_runs_folder_is_left_alone(recorded):
    Path("run").mkdir()
    Path("run/demos.npz").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        train("run", *DEMOS)
    assert Path("run/demos.npz").read_text() == "mine"


def test_they_are_captured_with_the_update(recorded, monkeypatch):
    """On the fake CUDA."""
    cuda = FakeCuda().stand_in(monkeypatch)
    keys = ["algo.demos=swing.npz", "algo.warmup_steps=8", "algo.optimizer=adam"]
    record_episodes(lambda obs: obs[:, :1], make_env("Pendulum", 1), "swing.npz")
    trainer, plain = trainer_of(*keys), trainer_of(*keys, "cuda_graphs=false")
    with cuda:
        expected, found = trained_weights(plain, 7), trained_weights(trainer, 7)
    assert len(cuda.graphs) == 3 and not cuda.races and not differing(found, expected)


def test_a_file_as_people_write_it_gives_the_same_rows(recorded):
    clean = read_episodes(Path("demos.npz")).digest()
    wide = {name: x.astype(np.float64) for name, x in recorded.items() if name != "task"}
    notes = np.array([{"operator": "A"}])  # a pickle, which is not needed
    np.savez_compressed("demos.npz", **{**wide, "reward": wide["reward"][:, None], "notes": notes})
    assert trainer_of(*DEMOS).demos.digest() == clean


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").resolve(),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"obs": x["obs"][:, :2], "next_obs": x["next_obs"][:, :2]}, "obs has 2 columns"),
        (lambda x: {"action": x["action"][:, :1]}, "action has 1 columns"),
        (lambda x: {"action": 2 * x["action"]}, r"action\[1\] is 1 at step 0.*0.5 to 0.75"),
        (lambda x: {"reward": x["reward"][1:]}, "reward has .* steps"),
        (lambda x: {"reward": np.nan * x["reward"]}, "reward is not finite at step 0"),
        (
            lambda x: {"terminated": 0 * x["terminated"], "truncated": x["obs"][:, 0] == 6},
            "in order",
        ),
        (lambda x: {name: x[name][:-1] for name in x if name != "task"}, "last episode has no end"),
        (lambda x: {"truncated": 0.5 * x["truncated"]}, "truncated must be true or false"),
        (lambda x: {"next_obs": None}, "lacks next_obs"),
        (lambda x: {"obs": np.array([Trap()])}, "obs is damaged, or is a pickle"),
        (
            lambda x: {"task": '{"task": "Ant"}'},
            "recorded with the task Ant, but this run has Counter",
        ),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_name(recorded, change, message):
    arrays = {**recorded, **change(recorded)}
    np.savez("demos.npz", **{name: x for name, x in arrays.items() if x is not None})
    with pytest.raises(InputError, match=rf"algo\.demos=.*demos\.npz: .*{message}"):
        train("run", *DEMOS)
    assert not Path("run").exists() and not Path("unpickled").exists()


def test_what_is_no_archive_or_too_large_is_refused_unread(recorded, monkeypatch):
    Path("demos.pkl").write_bytes(pickle.dumps(Trap()))
    Path("cut.npz").write_bytes(Path("demos.npz").read_bytes()[:-40])
    with zipfile.ZipFile("other.npz", "w") as archive:
        archive.writestr("data.pkl", pickle.dumps(Trap()))
    files = {"demos.pkl": "not an intact", "cut.npz": "not an intact", "none.npz": "cannot read"}
    for name, message in {**files, "other.npz": "lacks obs"}.items():
        with pytest.raises(InputError, match=message):
            trainer_of(*COUNTER, f"algo.demos={name}")
    monkeypatch.setattr("pql_hydra.storage.episodes.MAX_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to"):
        trainer_of(*DEMOS)
    assert not Path("unpickled").exists()


@needs("mujoco")
def test_episodes_with_other_rewards_are_refused():
    env = make_env("FrankaCubeStack", 1)
    env.task.max_episode_steps = 2
    record_episodes(lambda obs: 0 * obs[:, :7], env, "demos.npz")
    with pytest.raises(InputError, match=r"recorded with the rewards.*'lifted'"):
        trainer_of("task=FrankaCubeStack", "task.kwargs.terms.lifted=null", "algo.demos=demos.npz")


@needs("minari")
@pytest.mark.filterwarnings("ignore:.*is set to None|.*env_spec")
@pytest.mark.parametrize("as_dict", [False, True])
def test_a_minari_data_set_gives_the_rows_of_the_same_episodes_in_our_file(as_dict, monkeypatch):
    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    keys = ["task.id=support.gym_toys:Counter-v0", f"task.kwargs.as_dict={as_dict}"]
    keys += ["task.privileged_keys=[a_secret]"] if as_dict else []
    action = np.float32([2, 0.6])
    record_episodes(
        lambda obs: np.tile(action, (6, 1)), make_env("gym", 6, overrides=keys), "a.npz"
    )
    buffers = []
    for seed in range(6):  # as our environments are seeded, modulo 16, and reset twice
        env = gymnasium.make("Counter-v0", as_dict=as_dict)
        env.reset(seed=seed)
        seen, steps = [env.reset(seed=seed)[0]], []
        while not steps or not any(steps[-1][1:]):
            obs, *outcome, _ = env.step(action)
            seen.append(obs)
            steps.append(outcome)
        seen = {key: [obs[key] for obs in seen] for key in seen[0]} if as_dict else seen
        columns = dict(zip(("rewards", "terminations", "truncations"), map(list, zip(*steps))))
        buffers.append(EpisodeBuffer(observations=seen, actions=[action] * len(steps), **columns))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("toy/counter-v0", buffers, **spaces)

    ours = trainer_of("task=gym", *keys, "algo.demos=a.npz").engine.mixture.demos
    for source in ("toy/counter-v0", "minari/toy/counter-v0"):
        theirs = trainer_of("task=gym", *keys, f"algo.demos={source}").engine.mixture.demos
        assert torch.equal(theirs.rows, ours.rows) and torch.equal(theirs.ends, ours.ends)
    train("run", "task=gym", *keys, "algo.demos=toy/counter-v0", "max_steps=80")
    shutil.rmtree("minari")
    resume("run", "max_steps=96")
    with pytest.raises(InputError, match="minari download toy/counter-v0"):
        trainer_of("task=gym", *keys, "algo.demos=toy/counter-v0")


def test_a_runs_config_repeats_it_after_the_original_was_recorded_over(recorded):
    run = train("run", *DEMOS, "max_steps=40")

    def repeated(name):
        assert train_command.main(["--config", "run/config.yaml", f"hydra.run.dir={name}"]) == 0
        assert latest(name)["demos_digest"] == latest(run)["demos_digest"]
        return Path(latest(name)["config"]["algo"]["demos"])

    assert repeated("same") == Path("demos.npz").resolve()
    record_episodes(TQC.load(run), make_env("Pendulum", 2, overrides=COUNTER), "demos.npz")
    assert repeated("changed") == Path("run/demos.npz").resolve()
    with pytest.raises(InputError, match="keeps its own demonstrations there"):
        evaluate.main(["checkpoint=run", "record=run/demos.npz"])
    with pytest.raises(InputError, match="other sizes"):
        record_episodes(TQC.load(run), make_env("Pendulum", 2), "other.npz")
