# @package presets
num_envs: 256
max_seconds: 300
algo:
  horizon: 8
  epochs: 2
  actor_lr: 1.0e-3
  actor_hidden: [256, 128]
