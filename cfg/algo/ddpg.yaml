# TD3 with the settings of Parallel Q-Learning (Li et al. 2023). td3.yaml describes each key.
# No preset replaces these. Batch size, network sizes and update counts still follow the preset.
defaults:
  - td3

name: ddpg
gamma: 0.99
tau: 0.05
n_step: 3
actor_lr: 5.0e-4
critic_lr: 5.0e-4
optimizer: adam
lr_halving_updates: null
max_grad_norm: 0.5
target_noise: 0.8
target_noise_clip: 0.2
exploration_min: 0.05
exploration_max: 0.8
target_policy: false
policy_critic: min
