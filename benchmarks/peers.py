"""The peers of a race, and their settings. docs/performance.md says how they were chosen."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Sequence

from benchmarks.common import config_of
from benchmarks.rsl_peers import Peer, rsl_ppo, rsl_sac
from pql_hydra.config.schema import Config
from pql_hydra.core.env import Env
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of


def sb3_tqc(env: Env, seed: int, settings: dict[str, Any]) -> Peer:
    from benchmarks import sb3_peers  # whose imports the others' start must not pay for

    return sb3_peers.sb3_tqc(env, seed, settings)


PEERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "sb3": (
        sb3_tqc,
        {
            "num_envs": 1024,
            "threads": 2,
            "reward_scale": 0.1,
            "hidden": [128, 128],
            "n_steps": 3,
            "batch_size": 256,
            "gradient_steps": 4,
            "learning_rate": 1e-3,
            "tau": 0.1,
            "buffer_size": 250_000,
            "learning_starts": 16_384,
            "ent_coef": "auto_0.003",
        },
    ),
    "rsl_rl": (
        rsl_ppo,
        {
            "num_envs": 512,
            "threads": 1,
            "reward_scale": 0.01,
            "hidden": [64, 64],
            "horizon": 16,
            "minibatches": 2,
            "kl": 0.03,
            "init_std": 0.5,
            "bfloat16": False,
            "compile": None,
            "gamma": 0.99,
            "entropy": 0.0,
        },
    ),
    "rsl_rl_sac": (
        rsl_sac,
        {
            "num_envs": 256,
            "threads": 1,
            "reward_scale": 1.0,
            "hidden": [128, 128],
            "blocks": 0,
            "warmup": 8192,
            "horizon": 4,
            "updates": 4,
            "batch_size": 1024,
            "lr": 2e-3,
            "alpha_lr": 5e-3,
            "loss": "mse",
            "exploration": "gaussian",
            "tau": 0.1,
            "bfloat16": True,
            "compile": None,
            "gamma": 0.98,
        },
    ),
}
FOR_TASK: dict[tuple[str, str], dict[str, Any]] = {
    ("rsl_rl", "Humanoid"): {"num_envs": 256, "horizon": 32, "minibatches": 4},
    ("rsl_rl", "Velocity"): {
        "hidden": [128, 128],
        "horizon": 24,
        "minibatches": 4,
        "kl": 0.02,
        "gamma": 0.97,
        "reward_scale": 0.02,
    },
    ("sb3", "gym"): {
        "num_envs": 16,
        "threads": 1,
        "reward_scale": 1.0,
        "n_steps": 1,
        "gradient_steps": 2,
        "tau": 0.05,
        "learning_starts": 2048,
        "ent_coef": "auto_0.05",
    },
    ("rsl_rl_sac", "Velocity"): {"gamma": 0.97},
}
FOR_TASK["rsl_rl", "Track"] = {**FOR_TASK["rsl_rl", "Velocity"], "gamma": 0.98}


def set_up(
    name: str, config: Config, changes: dict[str, Any]
) -> tuple[Callable[..., Peer], Env, dict[str, Any]]:
    """What makes the peer, and its environment and settings. It has a mirror if we would."""
    from pql_hydra.symmetry.mirror import NoMirror
    from pql_hydra.symmetry.search import find_mirror

    make, settings = PEERS[name]
    settings = {**settings, **FOR_TASK.get((name, config.task.name), {}), **changes}
    backend = backend_of(config.task, config.sim)
    env = build_env(backend, settings.pop("num_envs"), "cpu")
    mirrors, settings["mirror"] = settings.get("mirror", config.algo["symmetry"]), None
    if mirrors:
        with contextlib.suppress(NoMirror):
            settings["mirror"] = find_mirror(backend, env.spec)
    return make, env, settings


def start(name: str, keys: Sequence[str]) -> None:
    """For benchmarks.starting."""
    make, env, settings = set_up(name, config_of(*keys), {})
    del settings["threads"]
    make(env, 0, settings)
    print("ready", flush=True)
