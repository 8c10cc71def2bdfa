"""Environments of every shape, against a plain Gymnasium loop."""

import copy
import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.runs import config_of, small

from pql_hydra import SAC
from pql_hydra.buffers.ring import unpack
from pql_hydra.training.trainer import Trainer

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Gymnasium's checker

shapes = st.sampled_from([(), (1,), (3,), (1, 2), (2, 3)])
arrays = st.one_of(
    st.builds(
        spaces.Box, st.just(0), st.just(9), shapes, st.sampled_from(["f2", "f4", "f8", "u1"])
    ),
    st.builds(spaces.Discrete, st.integers(1, 3), start=st.integers(-1, 1)),
    st.builds(spaces.MultiDiscrete, st.sampled_from([[2, 3], [[2], [4]]])),
    st.builds(spaces.MultiBinary, st.sampled_from([2, [2, 2]])),
)
observations = st.recursive(
    arrays,
    lambda inner: (
        st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(spaces.Dict)
        | st.dictionaries(st.integers(0, 1), inner, min_size=1).map(spaces.Dict)
        | st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)
    ),
    max_leaves=3,
)
actions = st.builds(
    spaces.Box, st.just(-0.1), st.just(0.3), shapes, st.sampled_from(["f2", "f4", "f8"])
)
wrappings = st.sampled_from([lambda x: x, np.array, lambda x: np.array([x])])


def overwrite(old, new):
    """`new`, in the arrays and dicts of `old`."""
    if isinstance(old, dict):
        old.update({key: overwrite(old[key], new[key]) for key in old})
    elif isinstance(old, tuple):
        return tuple(map(overwrite, old, new))
    elif isinstance(old, np.ndarray):
        old[...] = new
    else:
        return new
    return old


class Varied(gymnasium.Env):
    made = []

    def __init__(self, seen, acted, reuses, wrap, longest):
        self.observation_space, self.action_space = copy.deepcopy(seen), acted
        self.reuses, self.wrap, self.longest, self.obs = reuses, wrap, longest, None
        Varied.made.append(self)

    def observe(self):
        new = self.observation_space.sample()
        self.obs = overwrite(self.obs, new) if self.reuses and self.obs is not None else new
        return self.obs

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.seed, self.actions = seed, []
            self.observation_space.seed(seed)
        self.left = self.np_random.integers(1, self.longest + 1)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action.copy())
        self.left -= 1
        reward = self.np_random.uniform() + float(action.sum())
        info = {"ragged": np.zeros(self.left)}
        return self.observe(), self.wrap(reward), self.wrap(not self.left), self.wrap(False), info


def plain_loop(world):
    """The same seed and actions, in an environment of its own."""
    env = gymnasium.make("Varied-v0", disable_env_checker=True)

    def flat(obs):
        return np.array(spaces.flatten(env.observation_space, obs), np.float32).tolist()

    obs = flat(env.reset(seed=world.seed)[0])
    for action in world.actions:
        after, reward, terminated, truncated, _ = env.step(action)
        after, discount = flat(after), 0 if terminated else 0.5
        yield [np.sum(reward), discount, *action.ravel(), *obs, *after]
        obs = flat(env.reset()[0]) if terminated or truncated else after


@functools.lru_cache
def config_for(mode):
    keys = ["task=gym", "task.id=Varied-v0", f"task.autoreset={mode}", "task.reward_scale=1"]
    keys += ["num_envs=3", "eval.episodes=0", "algo.n_step=1", "algo.gamma=0.5", "algo=sac"]
    return config_of(*small(*keys, "topology=serial", "algo.warmup_steps=39"))


@settings(max_examples=20)
@given(
    observations,
    actions,
    st.booleans(),
    wrappings,
    st.integers(1, 6),
    st.none() | st.integers(1, 4),
    st.sampled_from(["same_step", "next_step"]),
)
def test_replay_equals_a_plain_loop_and_predict_fits_step(
    seen, acted, reuses, wrap, longest, limit, mode
):
    gymnasium.register(
        "Varied-v0", lambda: Varied(seen, acted, reuses, wrap, longest), max_episode_steps=limit
    )
    Varied.made.clear()
    trainer = Trainer(config_for(mode))
    for _ in range(14):
        trainer.engine.tick()
    (ring,) = trainer.engine.rings.values()
    batch, agent = unpack(ring.rows[: len(ring)], trainer.agent.spec), trainer.agent
    columns = batch.reward[:, None], batch.discount[:, None], agent.to_task_units(batch.action)
    stored = torch.cat([*columns, batch.obs, batch.next_obs], 1).numpy()
    expected = np.array([row for world in Varied.made[:3] for row in plain_loop(world)], "f4")
    assert len(expected) >= 21
    np.testing.assert_allclose(
        *(rows[rows[:, 0].argsort()] for rows in (stored, expected)), atol=2e-4
    )

    agent.save("agent.pt")
    loaded, env = SAC.load("agent.pt"), gymnasium.make("Varied-v0")
    obs = env.reset(seed=0)[0]
    row = spaces.flatten(seen, obs).astype("f4")
    assert (
        loaded.predict(obs).ravel()
        == agent(torch.tensor(row)).numpy().astype(loaded.predict(obs).dtype)
    ).all()
    env.step(loaded.predict(obs))  # which asserts that the action is in its space
