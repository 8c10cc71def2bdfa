# @package presets
max_seconds: 1800
algo:
  gamma: 0.98
  horizon_growth_updates: null
sim:
  max_contacts: 64
  max_constraints: 320
