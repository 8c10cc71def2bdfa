# @package presets
algo:
  alpha_lr: 1.0e-3
