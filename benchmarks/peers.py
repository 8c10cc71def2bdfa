"""The peers of a race, and their settings. docs/performance.md says what else was tried."""

from __future__ import annotations

from typing import Any

from benchmarks.rsl_peers import rsl_ppo, rsl_sac
from benchmarks.sb3_peers import sb3_tqc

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
            "num_envs": 512,
            "threads": 1,
            "reward_scale": 1.0,
            "hidden": [128, 128],
            "blocks": 0,
            "warmup": 8192,
            "horizon": 4,
            "updates": 8,
            "batch_size": 512,
            "lr": 1e-3,
            "tau": 0.05,
            "bfloat16": False,
            "compile": None,
            "gamma": 0.99,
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
    ("rsl_rl_sac", "Velocity"): {"gamma": 0.97},
}
