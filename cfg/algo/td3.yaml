name: td3
target_noise: 0.2
target_noise_clip: 0.5
exploration_min: 0.05
exploration_max: 0.4
target_policy: true
policy_critic: first
saturation_penalty: 0.01
critic_head: scalar # or categorical
num_atoms: 51
value_range: auto
