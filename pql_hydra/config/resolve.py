"""Validates a composed config, and fits it to this machine."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Mapping

from omegaconf.errors import OmegaConfBaseException

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.config.schema import Config, OnPolicyConfig, OpenSimSettings
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.errors import InputError
from pql_hydra.imports import require
from pql_hydra.runtime.hardware import core_count, has_cuda, resolve_device
from pql_hydra.runtime.schedule import Placement, with_counts

ROLE_DEVICES = ("actor_device", "value_device", "policy_device")


def resolve(values: Mapping[str, Any]) -> Config:
    """Raises InputError for all that can be refused without building a simulator."""
    config = Config.parse(with_counts(values))  # most mistakes show before torch loads
    backend_of(config.task, config.sim).prepare()
    on_policy = isinstance(config, OnPolicyConfig)
    if on_policy and config.topology.name == "multi_gpu":
        raise InputError(f"topology=multi_gpu does not apply to algo={config.algo['name']}.")
    placement = _placement(config.topology, config.device)
    device = placement["actor_device"] or resolve_device("device", config.device)
    algo = spec_of(config.algo).settings(config.algo)
    if on_policy:
        algo.check(config.num_envs)
    else:
        config.topology.check(config.num_envs, algo.n_step)
        if algo.demos and Path(algo.demos).expanduser().exists():  # or it is an id of Minari's
            algo = algo.model_copy(update={"demos": _located(algo.demos)})
        if algo.hindsight and config.topology.name == "multi_gpu":
            raise InputError(
                "algo.hindsight calls the task's code, so not with topology=multi_gpu."
            )
    if "teacher" in config.algo and on_policy:
        if not algo.teacher:
            raise InputError("algo=distill needs algo.teacher=RUN, a trained run or checkpoint.")
        algo = algo.model_copy(update={"teacher": _located(algo.teacher)})
    if not config.eval.episodes:
        _refuse_what_needs_evaluations(config)
    if config.logger.name == "tensorboard":
        require("tensorboard", "tensorboard")
    if config.logger.video:
        if not config.eval.episodes:
            raise InputError("logger.video=true records the best evaluation, but eval.episodes=0.")
        require("imageio_ffmpeg", "video")
    backend, cores = backend_of(config.task, config.sim, device), core_count()
    backend.check(device)
    sim = {
        **backend.sim.model_dump(),
        "name": config.sim.name if config.sim.target else backend.name,
        "threads": cores if config.sim.threads == "auto" else config.sim.threads,
    }
    # The same for every topology, so that they give the same bits. Small products gain little
    # from more threads, and three roles and the physics share the cores.
    threads = min(8, max(1, cores // 4)) if config.threads == "auto" else config.threads
    return config.model_copy(
        update={
            "device": device,
            "threads": threads,
            "init_from": config.init_from and _located(config.init_from),
            "algo": algo.model_dump(),
            "task": backend.located_task(),
            "sim": OpenSimSettings.parse(sim),
            "topology": config.topology.model_copy(update=placement),
        }
    )


def check_anywhere(values: Mapping[str, Any]) -> None:
    """The part of `resolve` that does not depend on this machine."""
    config = Config.parse(with_counts(values))
    if not config.algo.get("target"):  # the user's own may be installed only where jobs run
        spec_of(config.algo).settings(config.algo)


def hardware_preset(values: Any) -> str:
    """What `preset=auto` stands for. The keys need not be valid yet."""
    device = str(values["topology"].get("actor_device") or values["device"]).lower()
    if device != "auto":
        return "gpu" if device.startswith("cuda") else "cpu"
    prepare_simulator(values)  # as asking may import torch
    return "gpu" if has_cuda() else "cpu"


def prepare_simulator(values: Any) -> None:
    """Imports any simulator that has to come before torch. The keys need not be valid yet."""
    with contextlib.suppress(InputError, OmegaConfBaseException):  # `resolve` will say
        keys = "name", "target", "library", "id", "randomize"
        task = {key: values["task"].get(key) for key in keys}
        buffers = dict.fromkeys(("max_contacts", "max_constraints"), 1)  # which may be `preset`
        sim = {key: buffers.get(key) or values["sim"][key] for key in values["sim"]}
        backend_of(TaskSettings.model_construct(**task), OpenSimSettings.parse(sim)).prepare()


def _refuse_what_needs_evaluations(config: Config) -> None:
    needing = {
        "stop_at": config.stop_at is not None,
        "stop_at_return": config.stop_at_return is not None,
        "eval.metric": config.eval.metric != "return",
    }
    for key in filter(needing.get, needing):
        raise InputError(f"{key} waits for an evaluation, but eval.episodes=0.")


def _located(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def _placement(topology: Placement, device: str) -> dict[str, str | None]:
    """Each role's own device, which only `topology=multi_gpu` has."""
    placement: dict[str, str | None] = {}
    for key in ROLE_DEVICES:
        given = getattr(topology, key)
        if topology.name != "multi_gpu":
            if given is not None:
                raise InputError(f"topology.{key}={given}: needs topology=multi_gpu.")
        elif device == "cpu" or not str(given).startswith("cuda"):
            shown = "device=cpu" if device == "cpu" else f"topology.{key}={given}"
            raise InputError(f"{shown}: topology=multi_gpu needs a CUDA device for every role.")
        placement[key] = given and resolve_device(f"topology.{key}", given)
    return placement
