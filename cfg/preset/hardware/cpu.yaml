# @package presets
# Tuned on Ant and Humanoid with two cores. It has the keys of every algorithm.
num_envs: 1024
max_seconds: 600
algo:
  gamma: 0.99
  horizon_growth_updates: 24000
  tau: 0.15
  n_step: 3
  batch_size: 1024
  replay_recency: 2.0
  warmup_steps: 4096
  noise_correlation: 0.0
  optimizer: soap
  actor_lr: 2.0e-3
  critic_lr: 3.0e-3
  lr_halving_updates: 3000
  lr_decay_updates: auto
  lr_final_scale: 0.1
  weight_decay: 0.03
  max_grad_norm: null
  average_tau: 0.05
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  activation: elu
  layer_norm: true
  quiet_start: true
  initial_alpha: 0.01
  alpha_lr: 5.0e-3
  target_entropy_per_action: -0.5
  num_quantiles: 8
  top_quantiles_to_drop_per_net: 1
  horizon: 16
  epochs: 4
  minibatches: 4
task:
  reward_scale: auto
sim:
  max_contacts: 32
  max_constraints: 128
topology:
  replay_capacity: 1000000
  transitions_per_tick: 1024
  transitions_per_update: 341
  value_updates_per_policy_update: 3
  actor_steps_per_tick: auto
  value_updates_per_tick: auto
  policy_updates_per_tick: auto
eval:
  episodes: 64
  every_seconds: auto
fewest_updates: 0 # that a short max_steps should still give, by lowering transitions_per_update
