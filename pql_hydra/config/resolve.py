"""Validates a composed config and replaces every `auto` and `preset` in it."""

from __future__ import annotations

from typing import Any, Mapping

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.config.hardware import core_count, resolve_device
from pql_hydra.config.presets import apply_preset
from pql_hydra.config.ratios import with_counts
from pql_hydra.config.schema import Config
from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import require
from pql_hydra.envs.registry import import_isaacgym_first, select_simulator
from pql_hydra.runtime.schedule import Topology

ROLE_DEVICES = ("actor_device", "value_device", "policy_device")


def resolve(values: Mapping[str, Any]) -> Config:
    """Raises InputError for all that can be refused without building a simulator."""
    draft = _draft(values)  # most mistakes show before torch loads
    import_isaacgym_first(draft.task, draft.sim)
    placement = _placement(draft.topology, draft.device)
    device = placement["actor_device"] or resolve_device("device", draft.device)
    preset = draft.preset if draft.preset != "auto" else "cpu" if device == "cpu" else "gpu"
    config = Config.parse(with_counts(apply_preset(values, preset)))

    algo = spec_of(config.algo).settings(config.algo)
    config.topology.check(config.num_envs, algo.n_step)
    if config.logger.video:
        require("imageio_ffmpeg", "video")
    cores = core_count()
    sim = {
        "name": select_simulator(config.task, config.sim, device),
        "threads": cores if config.sim.threads == "auto" else config.sim.threads,
    }
    # The same for every topology, so that they give the same bits. Small products gain little
    # from more threads, and three roles and the physics share the cores.
    threads = min(8, max(1, cores // 4)) if config.threads == "auto" else config.threads
    return config.model_copy(
        update={
            "device": device,
            "preset": preset,
            "threads": threads,
            "algo": algo.model_dump(),
            "sim": config.sim.model_copy(update=sim),
            "topology": config.topology.model_copy(update=placement),
        }
    )


def check_anywhere(values: Mapping[str, Any]) -> None:
    """The part of `resolve` that does not depend on this machine."""
    draft = _draft(values)
    if not draft.algo.get("target"):  # the user's own may be installed only where jobs run
        spec_of(draft.algo).settings(draft.algo)


def _draft(values: Mapping[str, Any]) -> Config:
    for group in ("algo", "task"):
        if not isinstance(values.get(group), Mapping):
            raise InputError(f"{group}={values.get(group)}: must name one of the group's options.")
    return Config.parse(with_counts(apply_preset(values, "cpu")))


def _placement(topology: Topology, device: str) -> dict[str, str | None]:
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
