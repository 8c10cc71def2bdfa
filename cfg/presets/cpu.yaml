# Tuned on Ant with two cores.
num_envs: 4096
max_seconds: 600
algo:
  gamma: 0.99
  tau: 0.08
  n_step: 3
  batch_size: 384
  replay_recency: 3.0
  warmup_steps: 32768
  noise_correlation: 0.85
  actor_lr: 5.0e-4
  critic_lr: 1.2e-3
  lr_decay_updates: 56000
  lr_final_scale: 0.1
  weight_decay: 0.03
  average_tau: 0.01
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  layer_norm: true
  initial_alpha: 0.002
  alpha_lr: 1.0e-3
  target_entropy_per_action: -1.5
  top_quantiles_to_drop_per_net: 4
task:
  reward_scale: 0.05
topology:
  replay_capacity: 3000000
  actor_steps_per_tick: 1
  value_updates_per_tick: 18
  policy_updates_per_tick: 8
eval:
  episodes: 64
  every_seconds: 30
