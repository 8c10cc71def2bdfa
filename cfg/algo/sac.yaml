defaults:
  - optional /preset/algo/sac: ${preset}

name: sac
alpha: auto # or a number, for a fixed temperature in units of the task's reward
initial_alpha: ${presets.algo.initial_alpha}
alpha_lr: ${presets.algo.alpha_lr}
target_entropy_per_action: ${presets.algo.target_entropy_per_action}
critic_head: scalar # or categorical
num_atoms: 51
value_range: auto
