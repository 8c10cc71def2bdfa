"""The commands through the Isaac Gym adapter, against a fake that aborts on a second simulator
and refuses to load after torch. None of this has met the real one."""

import json
import os
import sys
import time
from pathlib import Path
from types import ModuleType

import pytest
import torch
from omegaconf import OmegaConf
from support.runs import (
    ROOT,
    command,
    config_of,
    latest,
    needs,
    python,
    rows,
    small,
    summary,
    wait_for,
)

from pql_hydra import InputError
from pql_hydra.envs import registry, remote
from pql_hydra.envs.boundary import guarded
from pql_hydra.envs.settings import SimSettings
from pql_hydra.training.evaluation import evaluate

FAKE = ROOT / "tests" / "support" / "fake_isaac"


@pytest.fixture
def fake(monkeypatch):
    """With `new_interpreters`, children are held to the order of imports."""
    monkeypatch.setattr("support.fork_server.imported_first", ["isaacgym"])
    monkeypatch.syspath_prepend(FAKE)


@pytest.fixture
def backend(fake, monkeypatch, tmp_path):
    """Lets the fake load in this process, which has torch already."""
    monkeypatch.setitem(sys.modules, "isaacgym", ModuleType("isaacgym"))
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    (tmp_path / "gymtorch").mkdir()
    config = config_of(*small("task=isaacgym", "task.id=Ant"))
    yield registry.backend_of(config.task, config.sim)
    for module in ("isaacgymenvs", "isaacgymenvs.tasks"):
        sys.modules.pop(module, None)
    for resolver in ("eq", "resolve_default"):
        OmegaConf.clear_resolver(resolver)


@pytest.fixture
def build(backend):
    def make(task_id, num_envs=2, evaluating=False, seed=0, **kwargs):
        if "isaacgymenvs.tasks" in sys.modules:
            sys.modules["isaacgymenvs.tasks"].ResetsAfterPhysics.simulators = 0
        backend.task = backend.task.model_copy(update={"id": task_id, "kwargs": kwargs})
        backend.evaluating = evaluating
        return guarded(backend, lambda: backend.make(num_envs, "cpu"), seed)

    return make


def rest(obs):
    return torch.zeros(len(obs), 2)


def test_what_is_drawn_at_the_start_follows_the_runs_seed(build, monkeypatch):
    cuda_seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", cuda_seeds.append)
    first, again, other = (build("Ant", seed=seed).env.task.drawn_at_start for seed in (1, 1, 2))
    assert first == again != other and cuda_seeds == [1, 1, 2]


@pytest.mark.parametrize(
    ("task_id", "reason"),
    [
        ("HumanoidAMP", "resets"),
        ("AllegroHandDextremeADR", "named observations"),
        ("FactoryTaskGears", "Hydra app"),
    ],
)
def test_a_task_that_cannot_work_is_refused(build, task_id, reason):
    with pytest.raises(InputError, match=f"task.id={task_id} cannot .*{reason}"):
        build(task_id)


def test_evaluation_waits_for_a_hand_that_keeps_reaching_goals(build):
    result = evaluate(rest, build("ShadowHandOpenAI_FF", evaluating=True), 0)
    assert "cut_share" not in result and result["length_mean"] == 199


def test_evaluation_gets_smaller_buffers_unless_they_are_given(build):
    def buffers(num_envs, **keys):
        return tuple(build("Ant", num_envs, **keys).env.task.cfg["sim"]["physx"].values())

    assert buffers(128) == buffers(4096, evaluating=True) == (2**23, 25)
    assert buffers(128, evaluating=True) == (2**20, 5)
    assert buffers(512, evaluating=True) == (2**22, 12.5)
    given = {"physx": {"max_gpu_contact_pairs": 2**24}}
    assert buffers(128, evaluating=True, sim=given) == (2**24, 5)


@pytest.mark.parametrize("evaluating", [False, True])
def test_curricula_advance_in_training_only(build, evaluating):
    terrain, kuka = (build(x, evaluating=evaluating) for x in ("AnymalTerrain", "AllegroKuka"))
    for env in (terrain, kuka):
        evaluate(rest, env, 0)
        env.reset(0)
    assert torch.as_tensor(terrain.env.task.terrain_levels).any() != evaluating
    assert (terrain.env.task.common_step_counter == 1) == evaluating
    assert (kuka.env.task.success_tolerance == 1) == evaluating
    randomised = kuka.env.task.cfg["task"]["randomization_params"]
    assert ("schedule" in randomised["observations"]) != evaluating
    assert "schedule" in randomised["mass"]


def test_a_large_reward_or_privileged_state_is_no_explosion(build):
    env = build("Ant", env={"asymmetric_observations": True, "scale": 1e6})
    env.reset(0)
    step = env.step(torch.zeros(2, 2))
    assert step.valid.all() and not step.bad.any()
    assert step.reward.abs().min() > 1e4 and step.next_obs[:, 3:].abs().min() > 1e4


def test_an_explosion_has_a_cause(build):
    env = build("Ant", env={"explodeAt": 2})
    env.reset(0)
    _, step = (env.step(torch.zeros(2, 2)) for _ in range(2))
    assert step.bad.tolist() == [True, False] and step.next_obs.isfinite().all()
    assert "nan" in env.explosion_cause()


def test_a_worker_that_is_stopped_while_it_builds_gymtorch_leaves_no_lock(backend, monkeypatch):
    lock = Path("gymtorch", "lock").absolute()
    monkeypatch.setenv("FAKE_GYMTORCH_LOCK", str(lock))
    workers = []

    def press_ctrl_c(self, *message):
        workers.append(self)
        self._pipe.send(message)
        wait_for(lock.exists, self._process)
        raise KeyboardInterrupt

    monkeypatch.setattr(remote.RemoteEnv, "_call", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        remote.RemoteEnv(backend, 2, "cpu")
    workers[0]._stop()  # as on exit
    assert not lock.exists()


def test_a_start_names_the_lock_that_it_waits_on_and_refuses_a_dead_one(build, monkeypatch, caplog):
    lock = Path("gymtorch", "lock").absolute()
    lock.touch()
    os.utime(lock, (0, time.time() - 3600))
    with pytest.raises(InputError, match=f"60 minutes ago.*Delete {lock}"):
        build("Ant")
    os.utime(lock, (0, time.time() - 30))
    monkeypatch.setattr(time, "sleep", lambda _: lock.unlink())  # the other build ends
    build("Ant")
    assert str(lock) in caplog.text


@pytest.mark.parametrize("cuda", [None, "12.1"])
def test_the_lock_is_looked_for_where_torch_builds(cuda, monkeypatch, tmp_path):
    from torch.utils import cpp_extension

    from pql_hydra.envs.gymtorch_lock import lock_file

    monkeypatch.delenv("TORCH_EXTENSIONS_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert lock_file() == Path(cpp_extension._get_build_directory("gymtorch", False), "lock")


def test_train_resume_and_evaluate_with_privileged_states(fake, new_interpreters):
    keys = small(
        "task=ShadowHand", "task.kwargs.env.asymmetric_observations=true", "checkpoint.replay=true"
    )
    out, _ = command("train", *keys, "hydra.run.dir=run")
    assert "Isaac Gym" in out and "3 observations (+2 privileged)" in out
    assert rows("run")[-1]["task/consecutive_successes"] == 2
    assert latest("run")["config"]["task"]["reward_scale"] == "auto"
    command("train", "resume=run", "max_steps=240")
    assert summary("run")["value_updates"] == 52
    assert (
        json.loads(command("evaluate", "checkpoint=run", "episodes=3")[0].splitlines()[-1])[
            "episodes"
        ]
        == 3
    )


def test_isaac_gym_is_imported_before_torch_is_asked_for_a_gpu(fake, new_interpreters):
    python(
        "-c",
        "import importlib.metadata, sys, pql_hydra.train\n"
        "real = importlib.metadata.version  # a CPU build would be known by its version alone\n"
        "importlib.metadata.version = lambda name: real(name).replace('+cpu', '')\n"
        "pql_hydra.train.main(['task=Ant', '--cfg', 'job'])\n"
        "assert {'isaacgym', 'torch'} <= set(sys.modules)",
    )


def test_two_agents_in_one_program_and_auto_takes_isaac_gym(fake, new_interpreters):
    python(
        "-c",
        "from pql_hydra import SAC, TD3\n"
        f"for cls in (SAC, TD3):\n"
        f"    agent = cls(overrides={small('task=Ant')}).learn()\n"
        "    assert agent.config['sim']['name'] == 'isaacgym'\n"
        "    assert agent.summary['value_updates'] == 32",
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["task.id=Antt"], "Did you mean Ant"),
        (["task.id=Ant", "task.kwargs.env.episodeLenght=3"], "Did you mean env.episodeLength"),
    ],
)
def test_unknown_upstream_names_get_suggestions(fake, keys, message):
    assert message in command("train", *small("task=isaacgym", *keys), status=2)[1]


def test_torch_imported_first_is_explained(fake):
    with pytest.raises(InputError, match="before torch"):
        config_of("task=Anymal")


def test_when_missing_the_message_says_how_to_get_it_or_use_the_port():
    with pytest.raises(InputError, match=r"developer.nvidia.com.*sim=mujoco"):
        config_of("task=Ant", "sim=isaacgym")
    with pytest.raises(InputError, match=r"developer\.nvidia\.com") as error:
        config_of("task=isaacgym", "task.id=BallBalance")
    assert "sim=mujoco" not in str(error.value)


@needs("mujoco")
@pytest.mark.parametrize(
    ("present", "device", "chosen"),
    [
        ({"isaacgym", "mujoco_warp"}, "cuda:0", "isaacgym"),
        ({"mujoco_warp"}, "cuda:0", "warp"),
        ({"mujoco_warp"}, "cpu", "mujoco"),
        (set(), "cuda:0", "mujoco"),
    ],
)
def test_auto_order(present, device, chosen, monkeypatch, caplog):
    task = config_of("task=Ant", "device=cpu").task
    monkeypatch.setattr(registry, "installed", lambda module: module in present | {"mujoco"})
    auto = SimSettings(name="auto", threads=1, max_contacts=1, max_constraints=1)
    backend = registry.backend_of(task, auto, device)
    backend.check(device)
    assert backend.name == chosen
    assert (".[warp]" in caplog.text) == (not present)


def test_a_resume_keeps_the_curricula_and_they_go_on(build):
    def resumed(task_id):
        before = build(task_id)
        evaluate(rest, before, 0)
        after = build(task_id)
        after.load_lasting_state(before.lasting_state(), 0)
        assert after.lasting_state() == before.lasting_state()
        after.reset(0)
        return before.env.task, after

    before, after = resumed("AllegroKuka")
    assert after.env.task.success_tolerance == before.success_tolerance < 1
    before, after = resumed("AnymalTerrain")
    assert after.env.task.terrain_levels.tolist() == before.terrain_levels.tolist() != [0, 0]
    assert torch.equal(after.env.task.env_origins, before.env_origins)
    evaluate(rest, after, 0)
    assert (after.env.task.terrain_levels > before.terrain_levels).all()


def test_schedules_that_count_frames_go_on_after_a_resume(build):
    env = build("Ant")
    env.load_lasting_state(env.lasting_state(), 50 * env.num_envs)
    env.reset(0)  # which takes a step, of two frames
    task = env.env.task
    assert task.gym.get_frame_count(task.sim) == 102
