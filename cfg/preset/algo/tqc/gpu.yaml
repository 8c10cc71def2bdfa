# @package presets
algo:
  num_quantiles: 25
  top_quantiles_to_drop_per_net: 2
