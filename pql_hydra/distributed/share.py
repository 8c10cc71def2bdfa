"""One process's share of a run."""

from __future__ import annotations

import dataclasses

import torch

from pql_hydra.config.schema import Config, OnPolicyConfig
from pql_hydra.core.parts import ACTOR, POLICY, VALUE
from pql_hydra.distributed.channel import Channel
from pql_hydra.distributed.place import Place
from pql_hydra.distributed.team import Team
from pql_hydra.errors import InputError
from pql_hydra.runtime.engine import EngineOptions, derive_seed
from pql_hydra.runtime.hardware import resolve_device


def share_of(config: Config, place: Place) -> Config:
    """`config` with this process's environments, replay, batch, seed and device."""
    if place.size == 1:
        return config
    if config.topology.name == "multi_gpu":
        raise InputError("topology=multi_gpu is for one process. Under torchrun each has one GPU.")
    algo, topology, num_envs = config.algo, config.topology, place.share(config.num_envs)
    if isinstance(config, OnPolicyConfig):
        rows = algo["horizon"] if algo.get("memory", "none") == "none" else 1
        place.require_enough("num_envs", config.num_envs, -(-algo["minibatches"] // rows))
    else:
        place.require_enough("num_envs", config.num_envs)
        place.require_enough("algo.batch_size", algo["batch_size"])
        algo = {**algo, "batch_size": place.share(algo["batch_size"])}
        capacity = topology.replay_capacity * num_envs // config.num_envs
        topology = topology.model_copy(update={"replay_capacity": capacity})
    own = {"num_envs": num_envs, "algo": algo, "topology": topology}
    own["device"] = resolve_device("device", place.own_device(config.device))
    if place.rank:
        own["seed"] = derive_seed(config.seed, "processes", place.rank)
        own["eval"] = config.eval.model_copy(update={"episodes": 0, "metric": "return"})
    return config.model_copy(update=own)


def connected(options: EngineOptions, team: Team, total: Config, own: Config) -> EngineOptions:
    """`options` with a channel for each role. This waits for all processes."""
    team.set_patience(total.hang_seconds)
    batch_size, weight = None, own.num_envs / total.num_envs
    if not isinstance(total, OnPolicyConfig):
        batch_size = own.algo["batch_size"]
        weight = batch_size / total.algo["batch_size"]
    device = torch.device(own.device)
    channels = {role: Channel(team, device, weight) for role in (ACTOR, VALUE, POLICY)}
    return dataclasses.replace(
        options,
        reducers={role: channels[role].mean for role in (VALUE, POLICY)},
        actor_channel=channels[ACTOR],
        batch_size=batch_size,
        other_envs=total.num_envs - own.num_envs,
    )
