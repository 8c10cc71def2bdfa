"""Every row of replay equals a slow Python oracle."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from pql_hydra import EnvSpec
from pql_hydra.buffers.ring import Ring, pack, row_width
from pql_hydra.buffers.windows import NStepWindows
from pql_hydra.core.env import Step

CPU = torch.device("cpu")
SPEC = EnvSpec(2, (-1.0,), (1.0,))
GOES_ON, TERMINAL, TIME_OUT, INVALID = range(4)


def oracle(obs, action, reward, next_obs, kind, n, gamma):
    rows = []
    for start in range(len(kind) - n + 1):
        for world in range(kind.shape[1]):
            total, discount = 0.0, 1.0
            for t in range(start, start + n):
                total += discount * reward[t, world]
                discount *= 0.0 if kind[t, world] == TERMINAL else gamma
                if kind[t, world] != GOES_ON:
                    break
            if kind[t, world] != INVALID:
                rows.append(
                    [
                        *obs[start, world],
                        *action[start, world],
                        total,
                        discount,
                        *next_obs[t, world],
                    ]
                )
    return rows


@given(
    n=st.sampled_from([1, 3, 8]),
    gamma=st.floats(0.5, 1.0),
    worlds=st.integers(1, 5),
    spare=st.integers(0, 11),
    end_chance=st.sampled_from([0.05, 0.3, 0.7]),
    seed=st.integers(0, 999),
)
@example(n=8, gamma=0.9, worlds=3, spare=2, end_chance=0.3, seed=0)
def test_rows_equal_the_oracle_through_three_wraps(n, gamma, worlds, spare, end_chance, seed):
    rng, capacity = np.random.default_rng(seed), worlds * n + spare
    steps = 12 * capacity // worlds + n + 10
    obs, next_obs = rng.normal(size=(2, steps, worlds, 2)).astype("float32")
    action = rng.normal(size=(steps, worlds, 1)).astype("float32")
    reward = rng.normal(size=(steps, worlds)).astype("float32")
    kind = rng.choice(4, (steps, worlds), p=[1 - end_chance, *[end_chance / 3] * 3])
    windows, ring = NStepWindows(SPEC, worlds, n, gamma, CPU), Ring(capacity, row_width(SPEC), CPU)
    expected = np.array(oracle(obs, action, reward, next_obs, kind, n, gamma))
    for t in range(steps):
        flags = [kind[t] == TERMINAL, kind[t] == TIME_OUT, kind[t] != INVALID, kind[t] == INVALID]
        step = Step(*map(torch.from_numpy, [next_obs[t], next_obs[t], reward[t], *flags]), {})
        batch, keep = windows.push(torch.from_numpy(obs[t]), torch.from_numpy(action[t]), step)
        ring.add(pack(batch), keep)
        held = np.arange(int(ring.added) - len(ring), int(ring.added))
        np.testing.assert_allclose(
            ring.rows[held % capacity].reshape(-1, 7), expected[held], atol=1e-5
        )
    assert int(ring.added) == len(expected) > 3 * capacity


@pytest.mark.parametrize("added", [3, 10, 25])
def test_sampling_is_uniform_over_the_rows_held_and_no_others(added):
    ring = Ring(10, 1, CPU)
    for value in range(added):
        ring.add(torch.tensor([[value], [float("nan")]]), torch.tensor([True, False]))
    values, counts = ring.sample(20_000, torch.Generator().manual_seed(0)).unique(
        return_counts=True
    )
    assert values.tolist() == list(range(max(0, added - 10), added))
    assert counts.max() < 1.15 * counts.min()


def test_recency_3_takes_half_of_a_batch_from_the_newest_eighth():
    ring = Ring(800, 1, torch.device("cpu"))
    for rows in torch.arange(1200.0)[:, None].split(400):
        ring.add(rows, torch.ones(400, dtype=torch.bool))
    drawn = ring.sample(40_000, torch.Generator().manual_seed(0), recency=3)
    assert (drawn >= 1100).float().mean() == pytest.approx(0.5, abs=0.01)
    assert (drawn.min(), drawn.max()) == (400, 1199)
