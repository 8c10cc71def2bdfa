defaults:
  - sac
  - _self_

name: tqc
num_quantiles: preset
huber_threshold: auto # 1 in the paper
top_quantiles_to_drop_per_net: preset
