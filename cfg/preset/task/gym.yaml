# @package presets
# A slow simulator: few environments, and more updates for each transition.
num_envs: 32
max_seconds: 600
algo:
  batch_size: 512
  horizon_growth_updates: null
  n_step: 1 # longer targets carry the noise of later actions, which hides a fine movement's effect
topology:
  transitions_per_tick: 256
  transitions_per_update: 43
eval:
  episodes: 16
fewest_updates: 5000
