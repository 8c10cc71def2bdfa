name: sac
alpha: auto # or a number, for a fixed temperature
initial_alpha: preset
alpha_lr: preset
target_entropy_per_action: preset
