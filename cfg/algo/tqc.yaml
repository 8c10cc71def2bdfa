defaults:
  - sac
  - _self_

name: tqc
num_quantiles: 25
top_quantiles_to_drop_per_net: preset
