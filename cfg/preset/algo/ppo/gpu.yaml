# @package presets
# The sizes that rsl_rl's users train legged robots with. Not yet run on a GPU.
algo:
  horizon: 24
  memory_size: 256
  epochs: 5
  actor_lr: 5.0e-4
  max_grad_norm: 1.0
  average_tau: 0.02
