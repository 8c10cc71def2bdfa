# python -m pql_hydra.train --config examples/tqc_pendulum_reference.yaml
algo: tqc
task: Pendulum
logger: none
seed: 0
num_envs: 256
max_steps: 50_000
algo.gamma: 0.98
eval:
  episodes: 64
