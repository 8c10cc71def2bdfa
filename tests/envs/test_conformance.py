"""One suite for every simulator. The Isaac Gym cases run against a fake."""

import contextlib

import pytest
import torch
from support.runs import ROOT, config_of, needs, small
from support.toys import LIMIT, counter_length, counter_reward, toy

from pql_hydra import Agent, get_algorithm_spec
from pql_hydra.buffers.ring import unpack
from pql_hydra.config.composer import Composer
from pql_hydra.config.schema import Config
from pql_hydra.envs.conformance import check_env
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.remote import RemoteEnv
from pql_hydra.envs.wrappers import OnDevice
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.pql import PQLEngine

GYM = ["task=gym", "task.id=support.gym_toys:Counter-v0"]
COUNTERS = {
    "torch": toy("Counter"),
    "gym-same-step": [*GYM, "task.autoreset=same_step"],
    "gym-next-step": [*GYM, "task.autoreset=next_step"],
    "gym-async": [*GYM, "task.autoreset=next_step", "task.vectorize=async"],
    "isaac-after-physics": "Ant",
    "isaac-before-physics": "ShadowHand",
    "isaac-same-step": "AnymalTerrain",
}
OTHERS = {
    "Pendulum": ["task=Pendulum"],
    "Cartpole": ["task=Cartpole"],
    "Ant": ["task=Ant"],
    "Humanoid": ["task=Humanoid"],
    "gym-Pendulum": ["task=gym", "task.id=Pendulum-v1"],
    "gym-dict": [
        *GYM,
        "task.kwargs.as_dict=true",
        "task.privileged_keys=[a_secret]",
        "task.info_keys=[is_success]",
    ],
}


def cases(names):
    def module(name):
        return (
            "gymnasium" if "gym" in name else "mujoco" if name in ("Ant", "Humanoid") else "torch"
        )

    return [pytest.param(name, marks=needs(module(name))) for name in names]


@pytest.fixture
def build(monkeypatch):
    def make(name, explode_at=None):
        keys = {**COUNTERS, **OTHERS}[name]
        if isinstance(keys, str):
            monkeypatch.syspath_prepend(ROOT / "tests" / "support" / "fake_isaac")
            monkeypatch.setattr("support.fork_server.imported_first", ["isaacgym"])
            task = [
                "task=isaacgym",
                f"task.id={keys}",
                f"task.kwargs.env.explodeAt={explode_at or 0}",
            ]
            config = Config.parse(Composer().request(Composer().overrides(task)).values)
            env = RemoteEnv(backend_of(config.task, config.sim), 4, "cpu")
            env.device = torch.device("cpu")
        else:
            config = config_of(
                *small(*keys, *([f"task.kwargs.explode_at={explode_at}"] if explode_at else []))
            )
            env = build_env(backend_of(config.task, config.sim), 4, "cpu")
        return stack.enter_context(contextlib.closing(env))

    with contextlib.ExitStack() as stack:
        yield make


def collect(env, n_step, ticks=60):
    """Replay and metrics after acting with no learning. Seeding the worlds with 0 numbers them."""
    keys = [
        "topology.value_updates_per_tick=0",
        "topology.policy_updates_per_tick=0",
        "topology.replay_capacity=999",
    ]
    algorithm = get_algorithm_spec("sac").build(env.spec, n_step=n_step, gamma=0.9, warmup_steps=20)
    engine = PQLEngine(Agent(algorithm), env, config_of(*small(*keys)).topology, EngineOptions())
    engine.actor.obs.copy_(env.reset(0))
    for _ in range(ticks):
        engine.tick()
    (ring,) = engine.rings.values()
    with engine.paused():
        return unpack(ring.rows[: len(ring)], env.spec), engine.collect(), engine.agent


@pytest.mark.parametrize("name", cases([*COUNTERS, *OTHERS]))
def test_the_protocol_holds(name, build):
    env = build(name)
    found = check_env(env, 210)
    assert not found.problems
    assert found.steps == 840 and found.terminated + found.truncated > 0 and not found.bad
    if "isaac" not in name and name not in ("torch", "gym-dict") and name not in COUNTERS:
        assert torch.equal(env.reset(3), env.reset(3)) and not torch.equal(
            env.reset(3), env.reset(4)
        )


@pytest.mark.parametrize("name", cases(COUNTERS))
def test_no_row_spans_two_episodes(name, build):
    env = build(name)
    for n_step in (1, 3, 8):
        batch, metrics, _ = collect(env, n_step)
        assert len(batch.obs) > 100 and batch.action.abs().max() <= 1
        for obs, reward, discount, after in zip(*(x.tolist() for x in (batch.obs, *batch[2:]))):
            world, episode, step = obs
            length = counter_length(world, episode)
            end = min(step + n_step, length, LIMIT)
            # Isaac Gym counts a fall on the last step as a time-out.
            terminal = end == length and not ("isaac" in name and end == LIMIT)
            lost = name == "isaac-same-step" and end in (length, LIMIT)
            assert after == [world, episode, end - lost]
            assert discount == pytest.approx(0 if terminal else 0.9 ** (end - step))
            rewards = [
                0.9 ** (t - step) * counter_reward(world, episode, t)
                for t in range(int(step), int(end))
            ]
            assert reward == pytest.approx(sum(rewards), rel=1e-5)
        assert 2 < metrics["train/episode_length"] <= LIMIT


@pytest.mark.parametrize(
    "name", cases(["torch", "gym-same-step", "gym-next-step", "isaac-after-physics"])
)
def test_episode_statistics_leave_out_the_reset_step(name, build):
    env = build(name)
    env.max_episode_steps = None
    batch, metrics, _ = collect(env, 1)
    world, episode, step = batch.next_obs.unbind(1)
    ends = (step == counter_length(world, episode)) | (step == LIMIT)
    returns = [
        sum(counter_reward(w, e, t) for t in range(int(s)))
        for w, e, s in batch.next_obs[ends].tolist()
    ]
    assert metrics["train/episode_length"] == pytest.approx(step[ends].mean().item())
    assert metrics["train/return"] == pytest.approx(sum(returns) / len(returns))


@pytest.mark.parametrize("name", cases(["torch", "gym-same-step"]))
def test_after_an_end_the_policy_sees_step_zero_and_replay_the_last_step(name, build):
    env = build(name)
    episode = env.reset(0)[:, 1]
    while not (
        ended := (step := env.step(torch.full((4, 2), 0.6))).terminated | step.truncated
    ).any():
        pass
    assert (step.obs[ended, 2] == 0).all() and (step.obs[ended, 1] == episode[ended] + 1).all()
    assert (step.next_obs[ended, 2] > 0).all() and (step.next_obs[ended, 1] == episode[ended]).all()


@pytest.mark.parametrize(
    "name", cases(["torch", "gym-same-step", "gym-next-step", "gym-async", "isaac-after-physics"])
)
def test_an_exploding_world_loses_its_pending_windows_and_nothing_else(name, build):
    """World 0 explodes on its fourth step, so only its first window of three ever completes."""
    batch, metrics, agent = collect(build(name, explode_at=4), 3)
    assert metrics["sim/bad_worlds"] >= 3
    assert all(column.isfinite().all() for column in (*batch, *agent.normalizer.buffers()))
    world, episode, step = batch.obs.unbind(1)
    doomed = (world == 0) & (counter_length(world, episode) >= 4)
    assert step[doomed].unique().tolist() == [0]
    assert step[world == 1].unique().tolist() == [0, 1, 2, 3, 4]
    assert episode[world == 0].max() > 8  # it went on


@needs("gymnasium")
def test_dict_observations_put_privileged_keys_last_and_info_is_logged(build):
    env = build("gym-dict")
    assert (env.spec.obs_dim, env.spec.privileged_dim) == (5, 2)
    assert env.reset(0)[2].tolist() == [2, 1, 0, 0, 1, 8, 9]
    _, metrics, _ = collect(env, 1)
    assert 0 < metrics["task/final_is_success"] == pytest.approx(metrics["train/terminated_share"])


def test_cpu_worlds_hand_every_tensor_to_another_device(build):
    """The meta device stands in for a GPU. It holds no values, so the action stays on the CPU."""
    env = OnDevice(build("torch"), torch.device("meta"))
    obs, step = env.reset(0), env.step(torch.full((4, 2), 0.6))
    assert all(x.is_meta for x in (obs, *step[:-1], step.info["success"]))
    assert env.state_dict()["task"]["state"][:, 1:].sum() > 8  # the worlds behind it have moved


def test_the_suite_catches_a_reused_buffer(build):
    env, buffer = build("torch"), torch.zeros(4)
    step = env.step
    env.step = lambda action: (result := step(action))._replace(reward=buffer.copy_(result.reward))
    assert check_env(env, 5).problems == ["a step's tensors are overwritten by the next step"]
