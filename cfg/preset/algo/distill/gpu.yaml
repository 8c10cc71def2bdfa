# @package presets
algo:
  horizon: 16
  epochs: 4
