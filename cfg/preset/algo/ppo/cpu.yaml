# @package presets
num_envs: 512
algo:
  actor_lr: 5.0e-4
  critic_lr: 2.0e-3
  weight_decay: 0.0
  max_grad_norm: 1.0
  average_tau: 0.01
  lr_halving_updates: 1000
