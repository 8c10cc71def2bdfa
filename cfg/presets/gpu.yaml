# Sizes, rates and update ratios of Parallel Q-Learning (Li et al. 2023). Not yet run on a GPU.
num_envs: 4096
max_seconds: 600
algo:
  gamma: 0.99
  tau: 0.05
  n_step: 3
  batch_size: 8192
  replay_recency: 1.0
  warmup_steps: 131072
  noise_correlation: 0.0
  actor_lr: 5.0e-4
  critic_lr: 5.0e-4
  lr_decay_updates: 400000
  lr_final_scale: 0.2
  weight_decay: 0.0
  average_tau: 0.01
  actor_hidden: [512, 256, 128]
  critic_hidden: [512, 256, 128]
  layer_norm: true
  initial_alpha: 0.001
  alpha_lr: 1.0e-3
  target_entropy_per_action: -0.5
  top_quantiles_to_drop_per_net: 2
task:
  reward_scale: 0.1
topology:
  replay_capacity: 5000000
  actor_steps_per_tick: 1
  value_updates_per_tick: 8
  policy_updates_per_tick: 4
eval:
  episodes: 128
  every_seconds: 30
