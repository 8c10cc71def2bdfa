"""Train, save, load and evaluate from Python.

tqc_pendulum_reference.yaml is the same run for the command line, and gives the same weights.
Arguments are further overrides, such as seed=1.
"""

from __future__ import annotations

import sys

import numpy as np

from pql_hydra import TQC, evaluate_checkpoint

overrides = [
    "algo.gamma=0.98",
    "algo.horizon_growth_updates=null",
    "eval.episodes=64",
    *sys.argv[1:],
]
agent = TQC(
    task="Pendulum", logger="none", seed=0, num_envs=256, max_steps=50_000, overrides=overrides
)
agent.learn()

path = agent.run_dir / "tqc.pt"
agent.save(path)
hanging = np.array([-1.0, 0.0, 0.0])  # cos, sin, speed
print("Torque when hanging still:", TQC.load(path).predict(hanging))
print(evaluate_checkpoint(path, episodes=16))
