"""How closely MuJoCo Warp follows MuJoCo on each task made of terms, with its randomisation on.

python -m benchmarks.engines
"""

from __future__ import annotations

from typing import Any

import torch

from benchmarks.common import HEXAPOD, HUMANOID, print_table
from pql_hydra import make_env

NUM_ENVS, STEPS = 8, 60
CASES = {
    "Anymal": ["Anymal"],
    "Velocity": ["Velocity", *HEXAPOD],
    "Velocity on two legs": ["Velocity", *HUMANOID],
    "Velocity on terrain": ["Velocity", *HEXAPOD, "task.kwargs.terrain=all"],
    **{name: [name] for name in ("ShadowHand", "AllegroHand", "FrankaCubeStack")},
}


def compare(task: str, *keys: str) -> list[str]:
    """Warp takes each step from MuJoCo's state, as contacts would soon part any two engines."""
    pair: Any = [
        make_env(task, NUM_ENVS, overrides=[*keys, f"sim={sim}", "device=cpu"])
        for sim in ("mujoco", "warp")
    ]
    generator, errors, bad = torch.Generator().manual_seed(0), [], 0
    for _ in range(STEPS):
        for name in ("qpos", "qvel"):
            getattr(pair[1].physics, name).copy_(getattr(pair[0].physics, name))
        action = torch.rand(NUM_ENVS, pair[0].spec.action_dim, generator=generator) - 0.5
        ours, warp = (env.step(action) for env in pair)
        errors.append((ours.next_obs - warp.next_obs).abs().amax(1))
        bad += int(warp.bad.sum())
    pair[1].check()
    quantiles = torch.cat(errors).quantile(torch.tensor([0.5, 0.9]))
    return [*(f"{value:.1e}" for value in quantiles), str(bad)]


def main() -> None:
    header = ["Task", "A step's largest difference in an observation: median", "90th centile"]
    print_table([*header, "Exploded"], [[name, *compare(*case)] for name, case in CASES.items()])


if __name__ == "__main__":
    main()
