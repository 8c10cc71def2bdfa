"""The commands through the Isaac Gym adapter, against a fake that aborts on a second simulator
and refuses to load after torch. None of this has met the real one."""

import json

import pytest
from support.runs import ROOT, command, config_of, latest, needs, python, rows, small, summary

from pql_hydra import InputError
from pql_hydra.envs import registry
from pql_hydra.envs.settings import SimSettings

FAKE = ROOT / "tests" / "support" / "fake_isaac"


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.syspath_prepend(FAKE)


def test_train_resume_and_evaluate_with_privileged_states(fake):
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


def test_isaac_gym_is_imported_before_torch_is_asked_for_a_gpu(fake):
    python(
        "-c",
        "import importlib.metadata, sys, pql_hydra.train\n"
        "real = importlib.metadata.version  # a CPU build would be known by its version alone\n"
        "importlib.metadata.version = lambda name: real(name).replace('+cpu', '')\n"
        "pql_hydra.train.main(['task=Ant', '--cfg', 'job'])\n"
        "assert {'isaacgym', 'torch'} <= set(sys.modules)",
    )


def test_two_agents_in_one_program_and_auto_takes_isaac_gym(fake):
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
