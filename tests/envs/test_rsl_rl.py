"""What rsl_rl is told about steps that are no transitions."""

import torch
from support.runs import needs

from pql_hydra import Env, EnvSpec, RslRlEnv, Step

pytestmark = needs("rsl_rl")


class FiveEndings(Env):
    """Going on, a fall, a time-out, an explosion, and a time-out whose last state is lost."""

    spec, num_envs = EnvSpec(1, (-1.0,), (1.0,)), 5

    def reset(self, seed, stagger=False):
        return torch.full((5, 1), 7.0)

    def step(self, action):
        flags = [[0, 1, 0, 0, 0], [0, 0, 1, 0, 1], [1, 1, 1, 0, 0], [0, 0, 0, 1, 0]]
        obs, last = torch.tensor([[8.0, 1, 1, 1, 1], [8, 8, 8, 0, 1]])[..., None]
        return Step(obs, last, torch.zeros(5), *torch.tensor(flags).bool(), {})


def test_only_a_state_that_the_episode_had_is_bootstrapped_from():
    obs, _, dones, extras = RslRlEnv(FiveEndings()).step(torch.zeros(5, 1))
    assert obs["policy"][:, 0].tolist() == [8, 1, 1, 1, 1]
    assert dones.tolist() == [False, True, True, True, True]
    assert extras["time_outs"].tolist() == [False, False, True, False, True]
    assert extras["final_obs"]["critic"][extras["time_outs"], 0].tolist() == [8, 7]
