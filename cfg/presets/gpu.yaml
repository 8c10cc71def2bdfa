# The CPU preset's learner, with the sizes, update ratios and gradient clip of Parallel Q-Learning
# (Li et al. 2023). The rates lie between the two. Not yet run on a GPU.
num_envs: 4096
max_seconds: 600
algo:
  gamma: 0.99
  tau: 0.1
  n_step: 3
  batch_size: 8192
  replay_recency: 2.0
  warmup_steps: 32768
  noise_correlation: 0.0
  optimizer: soap
  actor_lr: 1.0e-3
  critic_lr: 1.0e-3
  lr_halving_updates: 10000
  lr_decay_updates: auto
  lr_final_scale: 0.1
  weight_decay: 0.03
  max_grad_norm: 0.5
  average_tau: 0.05
  actor_hidden: [512, 256, 128]
  critic_hidden: [512, 256, 128]
  activation: elu
  layer_norm: true
  quiet_start: true
  initial_alpha: 0.01
  alpha_lr: 1.0e-3
  target_entropy_per_action: -0.5
  num_quantiles: 25
  top_quantiles_to_drop_per_net: 2
task:
  reward_scale: auto
topology:
  replay_capacity: 5000000
  transitions_per_tick: 4096
  transitions_per_update: 512
  value_updates_per_policy_update: 2
  actor_steps_per_tick: auto
  value_updates_per_tick: auto
  policy_updates_per_tick: auto
eval:
  episodes: 128
  every_seconds: auto
