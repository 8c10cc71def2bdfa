defaults:
  - optional /preset/algo/sac: ${preset}
  - optional /preset/algo/tqc: ${preset}
  - _self_

name: tqc
alpha: auto # or a number, for a fixed temperature in units of the task's reward
initial_alpha: ${presets.algo.initial_alpha}
alpha_lr: ${presets.algo.alpha_lr}
target_entropy_per_action: ${presets.algo.target_entropy_per_action}
num_quantiles: ${presets.algo.num_quantiles}
huber_threshold: auto # 1 in the paper
top_quantiles_to_drop_per_net: ${presets.algo.top_quantiles_to_drop_per_net}
