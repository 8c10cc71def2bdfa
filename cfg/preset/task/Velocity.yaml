# @package presets
algo:
  symmetry: auto
  gamma: 0.97 # a gait needs little foresight, and it gets rougher as the horizon grows
  horizon_growth_updates: null
sim:
  max_contacts: 64
  max_constraints: 320
