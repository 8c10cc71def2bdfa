# TD3's code with the settings of Parallel Q-Learning (Li et al. 2023).
# The saturation penalty is ours. Batch size, network sizes and update counts still come from the preset.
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
saturation_penalty: 0.01
critic_head: scalar # or categorical
num_atoms: 51
value_range: auto
