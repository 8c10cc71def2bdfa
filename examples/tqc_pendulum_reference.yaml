# python -m pql_hydra.train --config examples/tqc_pendulum_reference.yaml
algo: tqc
task: Pendulum
logger: none
seed: 0
num_envs: 256
max_steps: 50_000
algo.gamma: 0.98
algo.horizon_growth_updates: null # the same discount from the start
eval:
  episodes: 64
