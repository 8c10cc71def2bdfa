# Tuned on Ant with two cores.
num_envs: 4096
max_seconds: 600
algo:
  gamma: 0.99
  tau: 0.05
  n_step: 2
  batch_size: 256
  replay_recency: 3.0
  warmup_steps: 32768
  actor_lr: 1.0e-3
  critic_lr: 1.0e-3
  lr_decay_updates: 80000
  lr_final_scale: 0.1
  weight_decay: 0.0
  average_tau: 0.004
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  layer_norm: true
  initial_alpha: 0.003
  alpha_lr: 1.0e-3
  target_entropy_per_action: -1.0
task:
  reward_scale: 0.1
topology:
  replay_capacity: 3000000
  actor_steps_per_tick: 1
  value_updates_per_tick: 24
  policy_updates_per_tick: 12
eval:
  episodes: 64
  every_seconds: 30
