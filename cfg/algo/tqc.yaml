defaults:
  - sac
  - optional /preset/algo/tqc: ${preset}
  - _self_

name: tqc
num_quantiles: ${presets.algo.num_quantiles}
huber_threshold: auto # 1 in the paper
top_quantiles_to_drop_per_net: ${presets.algo.top_quantiles_to_drop_per_net}
