# @package presets
# The sizes, update ratios and gradient clip of Parallel Q-Learning (Li et al. 2023). The learning
# rates lie between that paper's and the CPU's. Not yet run on a GPU.
num_envs: 4096
algo:
  tau: 0.1
  batch_size: 8192
  warmup_steps: 32768
  actor_lr: 1.0e-3
  critic_lr: 1.0e-3
  lr_halving_updates: 10000
  max_grad_norm: 0.5
  actor_hidden: [512, 256, 128]
  critic_hidden: [512, 256, 128]
topology:
  replay_capacity: 5000000
  transitions_per_tick: 4096
  transitions_per_update: 512
  value_updates_per_policy_update: 2
eval:
  episodes: 128
