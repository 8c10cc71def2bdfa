"""Each of two processes updates on its part of a batch, and compares that with one process's update
on the whole. The parts differ in size."""

import copy

import torch

from pql_hydra import Batch, EnvSpec, get_algorithm_spec
from pql_hydra.core.on_policy import Rollout
from pql_hydra.core.parts import ROLES
from pql_hydra.distributed.channel import Channel
from pql_hydra.distributed.place import Place
from pql_hydra.distributed.team import Team
from pql_hydra.observations.normalizer import Normalizer
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.statistics import Statistics

SPEC, ROWS, STEPS = EnvSpec(3, (-1.0, -1.0), (1.0, 1.0)), 11, 4
CASES = {
    "sac": {},
    "td3": {},
    "tqc": {"huber_threshold": "auto"},
    "ppo": {"horizon": STEPS, "memory": "gru", "target_kl": 0.01},
    "distill": {"horizon": STEPS},
}


def updated(algorithm, data, noise):
    """The gradients that it stepped with, and its state afterwards."""
    if isinstance(data, Rollout):
        with torch.no_grad():
            samples = algorithm.samples(data)
        data = type(samples)(*(x.flatten(0, 1) for x in samples))
    found, reduced = [], algorithm.reduced_gradients
    algorithm.reduced_gradients = lambda *given: found.append(reduced(*given)) or found[-1]
    for role in 2 * algorithm.learner_roles:  # PPO's first update has no divergence
        rule = algorithm.update_rule(role)
        rule.step(rule.loss(data, *[noise] * len(rule.draws(1)))[0])
    algorithm.schedule(2)
    return found, algorithm.state_dict()


def check_update(name, keys, own, channels):
    whole = get_algorithm_spec(name).build(SPEC, actor_hidden=[8], **keys)
    part, noise = copy.deepcopy(whole), torch.randn(ROWS, 2)
    part.gradient_reducers = {role: channel.mean for role, channel in channels.items()}
    if "horizon" in keys:
        part.sum_over_processes = channels["actor"].sum
        obs, action, reward, next_obs, label = (
            torch.randn(STEPS, ROWS, *shape) for shape in ([3], [2], [], [3], [2])
        )
        ends, state = torch.rand(2, STEPS, ROWS) < 0.2, torch.randn(ROWS, 64)
        data = Rollout(obs, action, reward, next_obs, *ends, reward < 99, label, state)
        own_data = Rollout(*(x[:, own] for x in data[:-1]), state[own])
    else:
        obs, action, reward, next_obs = (torch.randn(ROWS, *x) for x in ([3], [2], [], [3]))
        data = Batch(obs, action.tanh(), reward, torch.rand(ROWS), next_obs)
        own_data = Batch(*(x[own] for x in data))
    found, expected = updated(part, own_data, noise[own]), updated(whole, data, noise)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def check_statistics(own, channel):
    whole, part = ((Normalizer([True] * 3), RewardScale("auto")) for _ in range(2))
    for _ in range(3):
        obs, reward, valid = 50 + torch.randn(ROWS, 3), torch.randn(ROWS), torch.rand(ROWS) < 0.8
        obs[:, 0] = 1234.5
        for statistics, rows in ((Statistics(*whole), ...), (Statistics(*part, channel), own)):
            statistics.normalizer.update(obs[rows], valid[rows])
            statistics.reward_scale.update(reward[rows], valid[rows])
            statistics.combine()
    for found, expected in zip(part, whole):
        torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=1e-5, rtol=1e-5)


def main():
    team = Team(Place.given_by_torchrun())
    own = slice(7, ROWS) if team.place.rank else slice(0, 7)
    weight = (own.stop - own.start) / ROWS
    channels = {role: Channel(team, torch.device("cpu"), weight) for role in ROLES}
    torch.manual_seed(0)
    for name, keys in CASES.items():
        check_update(name, keys, own, channels)
        print(name)
    check_statistics(own, channels["actor"])
    print("statistics")
