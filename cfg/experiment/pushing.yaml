# @package _global_
# panda-gym's sparse pushing task, with hindsight: pip install panda-gym
defaults:
  - override /task: gym

num_envs: 16
max_seconds: 1200
task:
  id: panda_gym:PandaPush-v3
  info_keys: [is_success]
algo:
  hindsight: 0.8
  gamma: 0.95 # an episode has 50 steps
  n_step: 3
  # Hindsight learns only from episodes that move the cube, so the arm must roam.
  noise_correlation: 0.8
  target_entropy_per_action: 0
  replay_recency: 1
  lr_halving_updates: 20000
  actor_hidden: [128, 128, 128]
  critic_hidden: [128, 128, 128]
topology:
  transitions_per_update: 4
  value_updates_per_policy_update: 2
eval:
  metric: final_is_success
  every_steps: 10000
