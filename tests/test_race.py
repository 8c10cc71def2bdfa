"""The race's bookkeeping, and its peers on a few steps. It times nothing."""

import math

import pytest
import torch
from support.robots import HUMANOID
from support.runs import needs

from benchmarks.curves import Curve


def test_a_time_is_read_off_the_line_between_evaluations():
    points = [{"seconds": s, "score": x} for s, x in [(4, 1000), (8, 2000), (12, 6000), (16, 0)]]
    curve = Curve("tqc", "Ant", 0, 0.0, points)
    assert [curve.time_to(x) for x in (500, 3000, 6000, 7000)] == [4, 9, 12, math.inf]


def test_a_gait_arrives_when_the_last_of_its_limits_is_met():
    good = {"score": 0.1, "falls": 0.0, "turning": 0.2, "rocking": 0.3, "limp": 0.0}
    points = [
        {**good, "seconds": 10, "falls": 0.5},
        {**good, "seconds": 20, "score": 0.3, "turning": 0.6},
        {**good, "seconds": 30},
    ]
    assert Curve("tqc", "Velocity", 0, 0.0, points).time_to(0.2) == pytest.approx(27.5)


@needs("mujoco", "rsl_rl", "sb3_contrib")
@pytest.mark.parametrize("name", ["rsl_rl", "rsl_rl_sac"])
def test_rsl_rl_learns_from_our_mirror(name):
    from benchmarks.peers import PEERS
    from pql_hydra import make_env
    from pql_hydra.symmetry.mirror import Mirror, SignedPermutation

    def trained(sign):
        env = make_env("Velocity", 64, overrides=HUMANOID)
        sizes = env.spec.critic_dim, env.spec.action_dim
        images = [SignedPermutation(list(range(n)), [sign] * n) for n in sizes]
        make, settings = PEERS[name]
        short = {"horizon": 4, "warmup": 64, "updates": 2, "mirror": Mirror(*images, {}, 0.01)}
        train, policy = make(env, 0, {**settings, **short})
        train()
        return policy(torch.ones(1, sizes[0]))

    same = trained(1.0)
    assert same.equal(trained(1.0)) and not same.equal(trained(-1.0))
