# @package presets
algo:
  horizon: 16
  memory_size: 256
  epochs: 4
